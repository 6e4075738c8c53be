#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/inspect.h"

namespace ckpt::gui {

using NodeId = std::uint32_t;

/// An inspection's tensors, grouped by section and by the parts of their names, and then its overhead.
/// A node comes after its parent, and its bytes are those of its children.
class TensorTree {
 public:
  struct Node {
    std::string name;
    NodeId parent = 0;
    /// In the natural order of their names.
    std::vector<NodeId> children;
    std::uint64_t bytes = 0;
    std::uint64_t tensor_count = 0;
    /// Indices into the inspection's lists. The last two are null unless all tensors below agree.
    std::optional<std::uint32_t> tensor;
    std::optional<std::uint32_t> section;
    /// A tensor that has the dtype of all of them.
    std::optional<std::uint32_t> typical;
    /// What a Filter looks through. Only leaves have one.
    std::string key;
  };

  static constexpr NodeId root = 0;

  explicit TensorTree(const Inspection& inspection);

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  /// True of `ancestor` itself too.
  bool is_within(NodeId id, NodeId ancestor) const;
  /// The names on the way down from `ancestor`, such as `model/encoder.layers`.
  std::string full_name(NodeId id, NodeId ancestor = root) const;

 private:
  NodeId add(NodeId parent, std::string name);
  void add_up(const Inspection& inspection);

  std::vector<Node> nodes_;
};

}  // namespace ckpt::gui
