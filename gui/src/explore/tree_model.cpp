#include "explore/tree_model.h"

#include <algorithm>
#include <array>

#include "ckpt/text.h"

namespace ckpt::gui {
namespace {

const TensorInfo& tensor_or_blank(const Document& document, std::optional<std::uint32_t> index) {
  static const TensorInfo blank;
  return index ? document.inspection.tensors[*index] : blank;
}

std::string_view mark_of(const TensorInfo& tensor) {
  return !tensor.tied_to.empty() ? "tied" : !tensor.copy_of.empty() ? "duplicate" : "";
}

QVariant alignment_of(int column) {
  const bool is_numeric = column == TreeModel::size_column || column == TreeModel::share_column;
  return (Qt::AlignVCenter | (is_numeric ? Qt::AlignRight : Qt::AlignLeft)).toInt();
}

}  // namespace

void TreeModel::set_document(DocumentPtr document) {
  if (document_ && document && document->is_same_file(*document_) && !is_filtered() &&
      sort_column_ != note_column) {
    emit layoutAboutToBeChanged();
    document_ = std::move(document);
    emit layoutChanged();
    return;
  }
  beginResetModel();
  document_ = std::move(document);
  refilter();
  endResetModel();
}

void TreeModel::set_filter(const QString& words) {
  beginResetModel();
  filter_ = Filter(words);
  refilter();
  endResetModel();
}

void TreeModel::refilter() {
  shown_.assign(document_ ? document_->tree.size() : 1, {});
  for (auto id = static_cast<NodeId>(shown_.size() - 1); id != TensorTree::root; --id) {
    const TensorTree::Node& node = document_->tree[id];
    Shown& own = shown_[id];
    if (node.children.empty() && filter_.matches(node.key)) own = {true, node.bytes, node.tensor_count};
    if (!own.matches) continue;
    Shown& above = shown_[node.parent];
    above.matches = true;
    above.bytes += own.bytes;
    above.tensors += own.tensors;
  }
}

const std::vector<NodeId>& TreeModel::children_of(NodeId id) const {
  std::vector<NodeId>& children = shown_[id].children;
  if (!children.empty() || !shown_[id].matches) return children;
  std::ranges::copy_if(document_->tree[id].children, std::back_inserter(children),
                       [&](NodeId child) { return shown_[child].matches; });
  const bool descends = sort_order_ == Qt::DescendingOrder;
  if (sort_column_ != name_column) {
    std::ranges::stable_sort(children, [&](NodeId one, NodeId other) {
      return descends ? precedes(other, one) : precedes(one, other);
    });
  } else if (descends) {
    std::ranges::reverse(children);
  }
  for (int row = 0; const NodeId child : children) shown_[child].row = row++;
  return children;
}

bool TreeModel::precedes(NodeId left, NodeId right) const {
  const auto tensor = [&](NodeId id) -> auto& {
    return tensor_or_blank(*document_, document_->tree[id].tensor);
  };
  const auto typical = [&](NodeId id) -> auto& {
    return tensor_or_blank(*document_, document_->tree[id].typical);
  };
  switch (sort_column_) {
    case dtype_column: return typical(left).dtype < typical(right).dtype;
    case shape_column: return tensor(left).shape < tensor(right).shape;
    case note_column: return mark_of(tensor(left)) < mark_of(tensor(right));
    default: return shown_[left].bytes < shown_[right].bytes;
  }
}

void TreeModel::sort(int column, Qt::SortOrder order) {
  emit layoutAboutToBeChanged();
  sort_column_ = column;
  sort_order_ = order;
  for (const Shown& node : shown_) node.children.clear();
  for (const QModelIndex& old : persistentIndexList())
    changePersistentIndex(old, index_of(node_at(old), old.column()));
  emit layoutChanged();
}

QModelIndex TreeModel::index_of(NodeId id, int column) const {
  if (id == TensorTree::root || !is_shown(id)) return {};
  children_of(document_->tree[id].parent);
  return createIndex(shown_[id].row, column, id);
}

QModelIndex TreeModel::index(int row, int column, const QModelIndex& parent) const {
  if (row < 0 || row >= rowCount(parent) || column < 0 || column >= column_count) return {};
  return createIndex(row, column, children_of(node_at(parent))[row]);
}

QModelIndex TreeModel::parent(const QModelIndex& child) const {
  return child.isValid() ? index_of(document_->tree[node_at(child)].parent) : QModelIndex();
}

bool TreeModel::hasChildren(const QModelIndex& parent) const {
  return parent.column() <= 0 && is_shown(node_at(parent)) &&
         !document_->tree[node_at(parent)].children.empty();
}

int TreeModel::rowCount(const QModelIndex& parent) const {
  return hasChildren(parent) ? static_cast<int>(children_of(node_at(parent)).size()) : 0;
}

QString TreeModel::text_of(NodeId id, int column) const {
  const TensorTree::Node& node = document_->tree[id];
  const TensorInfo& tensor = tensor_or_blank(*document_, node.tensor);
  switch (column) {
    case name_column: return shown(node.name);
    case size_column: return bytes_text(bytes_of(id));
    case share_column: return percent_text(bytes_of(id), document_->inspection.file_bytes);
    case dtype_column:
      return node.typical || node.tensor_count == 0 ? shown(tensor_or_blank(*document_, node.typical).dtype)
                                                    : "mixed";
    case shape_column:
      if (node.tensor) return shown(format_shape(tensor.shape));
      return tensors_in(id) > 0 ? count_text(tensors_in(id), "tensor") : QString();
    default: return shown(mark_of(tensor));
  }
}

QVariant TreeModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const NodeId id = node_at(index);
  switch (role) {
    case Qt::DisplayRole: return text_of(id, index.column());
    case Qt::TextAlignmentRole: return alignment_of(index.column());
    case share_role: return fraction(bytes_of(id), document_->inspection.file_bytes);
    case Qt::ToolTipRole: {
      const TensorInfo& tensor = tensor_or_blank(*document_, document_->tree[id].tensor);
      QString text = shown(document_->tree.full_name(id));
      if (!tensor.tied_to.empty()) text += "\nShares its bytes with " + shown(tensor.tied_to);
      if (!tensor.copy_of.empty()) text += "\nA separate copy of " + shown(tensor.copy_of);
      return plain_tooltip(text);
    }
    default: return {};
  }
}

QVariant TreeModel::headerData(int section, Qt::Orientation /*orientation*/, int role) const {
  constexpr std::array titles = {"Name", "Size", "Share", "Dtype", "Shape", "Note"};
  if (role == Qt::TextAlignmentRole) return alignment_of(section);
  return role == Qt::DisplayRole ? QString(titles.at(section)) : QVariant();
}

}  // namespace ckpt::gui
