#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "document/tensor_list.h"

namespace ckpt::gui {

using NodeId = std::uint32_t;

/// A list's tensors, grouped by section and by the parts of their names, and then the file's overhead.
/// A node comes after its parent, and its bytes are those of its children.
class TensorTree {
 public:
  struct Node {
    std::string_view name;
    NodeId parent = 0;
    std::uint32_t tensor_count = 0;
    /// In the natural order of their names.
    std::span<NodeId> children;
    std::uint64_t bytes = 0;
    const TensorRow* tensor = nullptr;
    /// These two are null unless all tensors below agree.
    const std::string* dtype = nullptr;
    std::optional<std::uint32_t> section;
  };

  static constexpr NodeId root = 0;

  /// It points into both.
  TensorTree(const TensorList& list, const Inspection& inspection);
  TensorTree(const TensorTree&) = delete;
  TensorTree& operator=(const TensorTree&) = delete;

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  std::optional<NodeId> find_tensor(std::string_view path) const;
  /// True of `ancestor` itself too.
  bool is_within(NodeId id, NodeId ancestor) const;
  /// The names on the way down from `ancestor`, such as `model/encoder.layers`.
  std::string full_name(NodeId id, NodeId ancestor = root) const;

 private:
  NodeId add(NodeId parent, std::string_view name);
  void link_children();
  void add_up();

  std::vector<Node> nodes_;
  /// The children of every node, end to end.
  std::vector<NodeId> children_;
};

}  // namespace ckpt::gui
