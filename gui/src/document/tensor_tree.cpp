#include "document/tensor_tree.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "ckpt/text.h"
#include "support/text.h"

namespace ckpt::gui {
namespace {

/// Deeper names keep their remaining dots, so that nothing that walks the tree recurses far.
constexpr int deepest = 32;

std::string key_of(const TensorInfo& tensor) {
  return Filter::key_for(tensor.path + ' ' + tensor.dtype + ' ' + format_shape(tensor.shape) +
                         (tensor.tied_to.empty() ? "" : " tied") +
                         (tensor.copy_of.empty() ? "" : " duplicate"));
}

/// Tensors that go under `parent`, and whose names agree in their first `taken` characters.
struct Group {
  NodeId parent;
  std::span<const std::uint32_t> tensors;
  std::size_t taken;
  int depth;
};

}  // namespace

TensorTree::TensorTree(const Inspection& inspection) : nodes_(1) {
  const std::vector<TensorInfo>& tensors = inspection.tensors;
  // Sorted by name, the tensors of any group lie side by side.
  std::vector<std::uint32_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](std::uint32_t index) { return std::tie(tensors[index].section, tensors[index].name); });

  std::vector<Group> pending;
  for (std::size_t section = 0; section < inspection.sections.size(); ++section) {
    const auto members = std::ranges::equal_range(
        order, section, {}, [&](std::uint32_t index) { return tensors[index].section; });
    pending.push_back({add(root, inspection.sections[section].name), members, 0, 0});
  }
  while (!pending.empty()) {
    auto [parent, rest, taken, depth] = pending.back();
    pending.pop_back();
    const auto name_of = [&](std::uint32_t index) {
      return std::string_view(tensors[index].name).substr(taken);
    };
    while (!rest.empty()) {
      const std::string_view name = name_of(rest.front());
      const std::size_t dot = depth < deepest ? name.find('.') : name.npos;
      const auto is_sibling = [&](std::uint32_t index) {
        return name_of(index).starts_with(name.substr(0, dot + 1));
      };
      const std::size_t count =
          dot == name.npos ? 1 : std::ranges::find_if_not(rest, is_sibling) - rest.begin();
      if (count == 1) {
        const TensorInfo& tensor = tensors[rest.front()];
        Node& leaf = nodes_[add(parent, tensor.name.empty() ? tensor.path : std::string(name))];
        leaf.tensor = leaf.typical = rest.front();
        leaf.section = static_cast<std::uint32_t>(tensor.section);
        leaf.bytes = tensor.bytes;
        leaf.tensor_count = 1;
        leaf.key = key_of(tensor);
      } else {
        // A group takes all the parts that its tensors share, so none has a single child.
        const auto differ = std::ranges::mismatch(name, name_of(rest[count - 1])).in1;
        const std::size_t end = name.rfind('.', differ - name.begin() - 1);
        pending.push_back(
            {add(parent, std::string(name.substr(0, end))), rest.first(count), taken + end + 1, depth + 1});
      }
      rest = rest.subspan(count);
    }
  }
  Node& overhead = nodes_[add(root, "(overhead)")];
  overhead.bytes = inspection.overhead_bytes;
  overhead.key = overhead.name;
  add_up(inspection);
}

NodeId TensorTree::add(NodeId parent, std::string name) {
  nodes_[parent].children.push_back(size());
  nodes_.push_back({.name = std::move(name), .parent = parent});
  return size() - 1;
}

void TensorTree::add_up(const Inspection& inspection) {
  for (NodeId id = size() - 1; id != root; --id) {
    Node& node = nodes_[id];
    std::ranges::stable_sort(node.children, natural_less,
                             [&](NodeId child) -> const std::string& { return nodes_[child].name; });
    Node& parent = nodes_[node.parent];
    parent.bytes += node.bytes;
    if (node.tensor_count == 0) continue;
    if (parent.tensor_count == 0) {
      parent.section = node.section;
      parent.typical = node.typical;
    }
    parent.tensor_count += node.tensor_count;
    if (parent.section != node.section) parent.section.reset();
    const bool agree = parent.typical && node.typical &&
                       inspection.tensors[*parent.typical].dtype == inspection.tensors[*node.typical].dtype;
    if (!agree) parent.typical.reset();
  }
}

bool TensorTree::is_within(NodeId id, NodeId ancestor) const {
  while (id > ancestor) id = nodes_[id].parent;
  return id == ancestor;
}

std::string TensorTree::full_name(NodeId id, NodeId ancestor) const {
  const Node& node = nodes_[id];
  if (node.parent == ancestor) return node.name;
  return full_name(node.parent, ancestor) + (nodes_[node.parent].parent == root ? '/' : '.') + node.name;
}

}  // namespace ckpt::gui
