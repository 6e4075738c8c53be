#pragma once

#include <span>

#include "document/document.h"

namespace ckpt::gui {

enum TreeColumn {
  name_column,
  size_column,
  share_column,
  dtype_column,
  shape_column,
  note_column,
  column_count
};

struct TreeQuery {
  QString filter;
  int sort_column = size_column;
  Qt::SortOrder sort_order = Qt::DescendingOrder;
};

/// The part of a document's tree that matches a filter, in order. A group's size is that of its matching
/// tensors. It never changes, so one thread can make it for another.
class TreeRows {
 public:
  TreeRows(DocumentPtr document, TreeQuery query, Progress& progress);

  const DocumentPtr& document() const { return document_; }
  bool is_filtered() const { return !query_.filter.trimmed().isEmpty(); }
  /// True if the two differ at most in their order and their marks.
  bool has_same_nodes(const TreeRows& other) const;

  bool is_shown(NodeId id) const { return id < nodes_.size() && nodes_[id].matches; }
  std::uint64_t bytes_of(NodeId id) const { return nodes_[id].bytes; }
  std::uint64_t tensors_in(NodeId id) const { return nodes_[id].tensors; }
  int row_of(NodeId id) const { return nodes_[id].row; }
  std::span<const NodeId> children_of(NodeId id) const;

 private:
  struct Shown {
    std::uint64_t bytes = 0;
    std::uint32_t tensors = 0;
    int row = 0;
    /// Its part of `order_` starts here, and ends where that of the next node starts.
    std::uint32_t first_child = 0;
    bool matches = false;
  };

  void match(Progress& progress);
  void sort(Progress& progress);
  bool precedes(NodeId left, NodeId right) const;

  DocumentPtr document_;
  TreeQuery query_;
  std::vector<Shown> nodes_;
  std::vector<NodeId> order_;
};

}  // namespace ckpt::gui
