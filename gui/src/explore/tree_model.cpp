#include "explore/tree_model.h"

#include <array>

#include "support/job.h"
#include "support/text.h"

namespace ckpt::gui {
namespace {

QVariant alignment_of(int column) {
  const bool is_numeric = column == size_column || column == share_column;
  return (Qt::AlignVCenter | (is_numeric ? Qt::AlignRight : Qt::AlignLeft)).toInt();
}

}  // namespace

TreeModel::TreeModel(QObject* parent) : QAbstractItemModel(parent), arranging_(new Job(this)) {}

void TreeModel::set_document(DocumentPtr document) {
  if (rows_ && (!document || document->file != document_->file)) replace_rows(nullptr);
  document_ = std::move(document);
  arrange();
}

void TreeModel::set_filter(const QString& words) {
  query_.filter = words;
  arrange();
}

void TreeModel::sort(int column, Qt::SortOrder order) {
  query_.sort_column = column;
  query_.sort_order = order;
  arrange();
}

bool TreeModel::is_behind() const { return arranging_->is_running(); }

void TreeModel::arrange() {
  if (!document_) return arranging_->abandon();
  arranging_->start(
      "Sorting",
      [document = document_, query = query_](Progress& progress) {
        return std::make_shared<const TreeRows>(document, query, progress);
      },
      [this](const std::shared_ptr<const TreeRows>& rows) { replace_rows(rows); });
}

void TreeModel::replace_rows(std::shared_ptr<const TreeRows> rows) {
  if (rows && rows_ && rows->has_same_nodes(*rows_)) {
    emit layoutAboutToBeChanged();
    rows_ = std::move(rows);
    for (const QModelIndex& old : persistentIndexList())
      changePersistentIndex(old, index_of(node_at(old), old.column()));
    emit layoutChanged();
  } else {
    beginResetModel();
    rows_ = std::move(rows);
    endResetModel();
  }
  emit rows_replaced();
}

QModelIndex TreeModel::index_of(NodeId id, int column) const {
  return id == TensorTree::root || !is_shown(id) ? QModelIndex() : createIndex(rows_->row_of(id), column, id);
}

QModelIndex TreeModel::index(int row, int column, const QModelIndex& parent) const {
  if (row < 0 || row >= rowCount(parent) || column < 0 || column >= column_count) return {};
  return createIndex(row, column, rows_->children_of(node_at(parent))[row]);
}

QModelIndex TreeModel::parent(const QModelIndex& child) const {
  return child.isValid() ? index_of(document_->tree()[node_at(child)].parent) : QModelIndex();
}

int TreeModel::rowCount(const QModelIndex& parent) const {
  return rows_ && parent.column() <= 0 ? static_cast<int>(rows_->children_of(node_at(parent)).size()) : 0;
}

QString TreeModel::text_of(NodeId id, int column) const {
  const TensorTree::Node& node = document_->tree()[id];
  switch (column) {
    case name_column: return shown(node.name);
    case size_column: return bytes_text(rows_->bytes_of(id));
    case share_column: return percent_text(rows_->bytes_of(id), document_->inspection.file_bytes);
    case dtype_column: return node.dtype ? shown(*node.dtype) : node.tensor_count > 0 ? "mixed" : "";
    case shape_column:
      if (node.tensor) return shown(node.tensor->type->shape_text);
      return rows_->tensors_in(id) > 0 ? count_text(rows_->tensors_in(id), "tensor") : QString();
    default: return shown(document_->mark_of(node.tensor));
  }
}

QVariant TreeModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const NodeId id = node_at(index);
  switch (role) {
    case Qt::DisplayRole: return text_of(id, index.column());
    case Qt::TextAlignmentRole: return alignment_of(index.column());
    case share_role: return fraction(rows_->bytes_of(id), document_->inspection.file_bytes);
    case Qt::ToolTipRole: {
      const TensorRow* tensor = document_->tree()[id].tensor;
      QString text = shown(document_->tree().full_name(id));
      if (tensor && !tensor->tied_to.empty()) text += "\nShares its bytes with " + shown(tensor->tied_to);
      if (const auto original = document_->copy_of(tensor); !original.empty())
        text += "\nA separate copy of " + shown(original);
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
