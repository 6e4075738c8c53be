#include "document/tensor_tree.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace ckpt::gui {
namespace {

/// Deeper names keep their remaining dots, so that nothing that walks the tree recurses far.
constexpr int deepest = 32;

/// Tensors that go under `parent`, and whose names agree in their first `taken` characters.
struct Group {
  NodeId parent;
  std::span<const TensorRow* const> tensors;
  std::size_t taken;
  int depth;
};

}  // namespace

TensorTree::TensorTree(const TensorList& list, const Inspection& inspection) : nodes_(1) {
  // Sorted by name, the tensors of any group lie side by side.
  std::vector<const TensorRow*> order;
  for (const TensorRow& tensor : list.rows()) order.push_back(&tensor);
  std::ranges::stable_sort(order, {},
                           [](const TensorRow* tensor) { return std::tie(tensor->section, tensor->name); });
  nodes_.reserve(2 * order.size() + inspection.sections.size() + 2);

  std::vector<Group> pending;
  for (std::uint32_t section = 0; section < inspection.sections.size(); ++section) {
    const auto members = std::ranges::equal_range(order, section, {}, &TensorRow::section);
    pending.push_back({add(root, inspection.sections[section].name), members, 0, 0});
  }
  while (!pending.empty()) {
    auto [parent, rest, taken, depth] = pending.back();
    pending.pop_back();
    const auto name_of = [&](const TensorRow* tensor) { return tensor->name.substr(taken); };
    while (!rest.empty()) {
      const std::string_view name = name_of(rest.front());
      const std::size_t dot = depth < deepest ? name.find('.') : name.npos;
      const auto is_sibling = [&](const TensorRow* tensor) {
        return name_of(tensor).starts_with(name.substr(0, dot + 1));
      };
      const std::size_t count =
          dot == name.npos ? 1 : std::ranges::find_if_not(rest, is_sibling) - rest.begin();
      if (count == 1) {
        const TensorRow& tensor = *rest.front();
        Node& leaf = nodes_[add(parent, tensor.name.empty() ? tensor.path : name)];
        leaf.tensor = &tensor;
        leaf.dtype = &tensor.type->dtype;
        leaf.section = tensor.section;
        leaf.bytes = tensor.bytes;
        leaf.tensor_count = 1;
      } else {
        // A group takes all the parts that its tensors share, so none has a single child.
        const auto differ = std::ranges::mismatch(name, name_of(rest[count - 1])).in1;
        const std::size_t end = name.rfind('.', differ - name.begin() - 1);
        pending.push_back({add(parent, name.substr(0, end)), rest.first(count), taken + end + 1, depth + 1});
      }
      rest = rest.subspan(count);
    }
  }
  nodes_[add(root, "(overhead)")].bytes = inspection.overhead_bytes;
  link_children();
  add_up();
}

NodeId TensorTree::add(NodeId parent, std::string_view name) {
  nodes_.push_back({.name = name, .parent = parent});
  return size() - 1;
}

void TensorTree::link_children() {
  const auto parent_of = [&](NodeId id) { return nodes_[id].parent; };
  children_.resize(size() - 1);
  std::iota(children_.begin(), children_.end(), 1);
  std::ranges::stable_sort(children_, {}, parent_of);
  for (std::span rest(children_); !rest.empty();) {
    const NodeId parent = parent_of(rest.front());
    const auto siblings = rest.first(std::ranges::upper_bound(rest, parent, {}, parent_of) - rest.begin());
    if (parent != root)
      std::ranges::stable_sort(siblings, natural_less, [&](NodeId id) { return nodes_[id].name; });
    nodes_[parent].children = siblings;
    rest = rest.subspan(siblings.size());
  }
}

void TensorTree::add_up() {
  for (NodeId id = size() - 1; id != root; --id) {
    const Node& node = nodes_[id];
    Node& parent = nodes_[node.parent];
    parent.bytes += node.bytes;
    if (node.tensor_count == 0) continue;
    if (parent.tensor_count == 0) {
      parent.section = node.section;
      parent.dtype = node.dtype;
    }
    parent.tensor_count += node.tensor_count;
    if (parent.section != node.section) parent.section.reset();
    if (!parent.dtype || !node.dtype || *parent.dtype != *node.dtype) parent.dtype = nullptr;
  }
}

std::optional<NodeId> TensorTree::find_tensor(std::string_view path) const {
  const auto found = std::ranges::find_if(
      nodes_, [&](const Node& node) { return node.tensor && node.tensor->path == path; });
  return found == nodes_.end() ? std::nullopt : std::optional(static_cast<NodeId>(found - nodes_.begin()));
}

bool TensorTree::is_within(NodeId id, NodeId ancestor) const {
  while (id > ancestor) id = nodes_[id].parent;
  return id == ancestor;
}

std::string TensorTree::full_name(NodeId id, NodeId ancestor) const {
  const Node& node = nodes_[id];
  if (node.parent == ancestor) return std::string(node.name);
  return (full_name(node.parent, ancestor) + (nodes_[node.parent].parent == root ? '/' : '.'))
      .append(node.name);
}

}  // namespace ckpt::gui
