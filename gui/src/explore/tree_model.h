#pragma once

#include <QAbstractItemModel>

#include "document/document.h"
#include "support/text.h"

namespace ckpt::gui {

/// The part of a document's tree that matches a filter. A group's size is that of its matching tensors.
/// It filters and sorts by itself, since a proxy model is far too slow for 100,000 rows.
class TreeModel : public QAbstractItemModel {
 public:
  enum Column {
    name_column,
    size_column,
    share_column,
    dtype_column,
    shape_column,
    note_column,
    column_count
  };
  /// The share of the file, from 0 to 1.
  static constexpr int share_role = Qt::UserRole;

  using QAbstractItemModel::QAbstractItemModel;

  /// A deeper look at the same file keeps the rows, and with them the selection, where it can.
  void set_document(DocumentPtr document);
  void set_filter(const QString& words);

  const DocumentPtr& document() const { return document_; }
  bool is_filtered() const { return !filter_.is_empty(); }
  bool is_shown(NodeId id) const { return id < shown_.size() && shown_[id].matches; }
  std::uint64_t bytes_of(NodeId id) const { return shown_[id].bytes; }
  std::uint64_t tensors_in(NodeId id) const { return shown_[id].tensors; }
  /// The matching ones, in the order of their rows.
  const std::vector<NodeId>& children_of(NodeId id) const;

  static NodeId node_at(const QModelIndex& index) { return static_cast<NodeId>(index.internalId()); }
  /// Invalid for the root, and for a node that the filter hides.
  QModelIndex index_of(NodeId id, int column = 0) const;

  QModelIndex index(int row, int column, const QModelIndex& parent) const override;
  QModelIndex parent(const QModelIndex& child) const override;
  bool hasChildren(const QModelIndex& parent) const override;
  int rowCount(const QModelIndex& parent) const override;
  int columnCount(const QModelIndex& /*parent*/) const override { return column_count; }
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
  void sort(int column, Qt::SortOrder order) override;

 private:
  struct Shown {
    bool matches = false;
    std::uint64_t bytes = 0;
    std::uint64_t tensors = 0;
    /// Rows are put in order only once a view asks for them.
    mutable std::vector<NodeId> children;
    mutable int row = 0;
  };

  void refilter();
  bool precedes(NodeId left, NodeId right) const;
  QString text_of(NodeId id, int column) const;

  DocumentPtr document_;
  Filter filter_;
  int sort_column_ = size_column;
  Qt::SortOrder sort_order_ = Qt::DescendingOrder;
  std::vector<Shown> shown_;
};

}  // namespace ckpt::gui
