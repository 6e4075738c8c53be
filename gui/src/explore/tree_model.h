#pragma once

#include <QAbstractItemModel>

#include "explore/tree_rows.h"

namespace ckpt::gui {

class Job;

/// Shows TreeRows. It has them made anew in the background whenever the filter or the order changes.
class TreeModel : public QAbstractItemModel {
  Q_OBJECT

 public:
  /// The share of the file, from 0 to 1.
  static constexpr int share_role = Qt::UserRole;

  explicit TreeModel(QObject* parent);

  /// A deeper look at the same file keeps the rows, and with them the selection, where it can.
  void set_document(DocumentPtr document);
  void set_filter(const QString& words);
  const DocumentPtr& document() const { return document_; }

  /// Those on show. Null until the first of a file are ready.
  const TreeRows* rows() const { return rows_.get(); }
  /// True until the rows answer to the last change.
  bool is_behind() const;
  bool is_shown(NodeId id) const { return rows_ && rows_->is_shown(id); }

  static NodeId node_at(const QModelIndex& index) { return static_cast<NodeId>(index.internalId()); }
  /// Invalid for the root, and for a node that the filter hides.
  QModelIndex index_of(NodeId id, int column = 0) const;

  QModelIndex index(int row, int column, const QModelIndex& parent) const override;
  QModelIndex parent(const QModelIndex& child) const override;
  int rowCount(const QModelIndex& parent) const override;
  int columnCount(const QModelIndex& /*parent*/) const override { return column_count; }
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
  void sort(int column, Qt::SortOrder order) override;

 signals:
  /// After the reset, or the change of layout.
  void rows_replaced();

 private:
  void arrange();
  void replace_rows(std::shared_ptr<const TreeRows> rows);
  QString text_of(NodeId id, int column) const;

  Job* arranging_;
  DocumentPtr document_;
  TreeQuery query_;
  std::shared_ptr<const TreeRows> rows_;
};

}  // namespace ckpt::gui
