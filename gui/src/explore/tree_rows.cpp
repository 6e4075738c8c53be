#include "explore/tree_rows.h"

#include <algorithm>

#include "support/text.h"

namespace ckpt::gui {

TreeRows::TreeRows(DocumentPtr document, TreeQuery query, Progress& progress)
    : document_(std::move(document)), query_(std::move(query)), nodes_(document_->tree().size()) {
  match(progress);
  sort(progress);
}

bool TreeRows::has_same_nodes(const TreeRows& other) const {
  return document_->file == other.document_->file && query_.filter == other.query_.filter &&
         std::ranges::equal(nodes_, other.nodes_, {}, &Shown::matches, &Shown::matches);
}

std::span<const NodeId> TreeRows::children_of(NodeId id) const {
  const std::size_t end = id + 1 < nodes_.size() ? nodes_[id + 1].first_child : order_.size();
  return std::span(order_).first(end).subspan(nodes_[id].first_child);
}

void TreeRows::match(Progress& progress) {
  const Filter filter(query_.filter);
  const auto matches = [&](const TensorTree::Node& leaf) {
    const TensorRow* tensor = leaf.tensor;
    return tensor ? filter.matches({tensor->path, tensor->type->dtype, tensor->type->shape_text,
                                    document_->mark_of(tensor)})
                  : filter.matches({leaf.name});
  };
  for (NodeId id = document_->tree().size() - 1; id != TensorTree::root; --id) {
    progress.advance(0);
    const TensorTree::Node& node = document_->tree()[id];
    Shown& own = nodes_[id];
    if (node.children.empty() && matches(node))
      own = {.bytes = node.bytes, .tensors = node.tensor_count, .matches = true};
    if (!own.matches) continue;
    Shown& above = nodes_[node.parent];
    above.matches = true;
    above.bytes += own.bytes;
    above.tensors += own.tensors;
  }
}

void TreeRows::sort(Progress& progress) {
  const bool descends = query_.sort_order == Qt::DescendingOrder;
  order_.reserve(nodes_.size());
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    progress.advance(0);
    nodes_[id].first_child = static_cast<std::uint32_t>(order_.size());
    std::ranges::copy_if(document_->tree()[id].children, std::back_inserter(order_),
                         [&](NodeId child) { return nodes_[child].matches; });
    const auto children = std::span(order_).subspan(nodes_[id].first_child);
    if (query_.sort_column != name_column) {
      std::ranges::stable_sort(children, [&](NodeId one, NodeId other) {
        return descends ? precedes(other, one) : precedes(one, other);
      });
    } else if (descends) {
      std::ranges::reverse(children);
    }
    for (int row = 0; const NodeId child : children) nodes_[child].row = row++;
  }
}

bool TreeRows::precedes(NodeId left, NodeId right) const {
  const TensorTree::Node& first = document_->tree()[left];
  const TensorTree::Node& second = document_->tree()[right];
  switch (query_.sort_column) {
    case dtype_column: return second.dtype && (!first.dtype || *first.dtype < *second.dtype);
    case shape_column:
      return second.tensor && (!first.tensor || first.tensor->type->shape < second.tensor->type->shape);
    case note_column: return document_->mark_of(first.tensor) < document_->mark_of(second.tensor);
    default: return nodes_[left].bytes < nodes_[right].bytes;
  }
}

}  // namespace ckpt::gui
