#pragma once

#include <QWidget>

#include "document/document.h"

class QLabel;
class QLineEdit;
class QTreeView;

namespace ckpt::gui {

class DetailsPane;
class Job;
class Treemap;
class TreeModel;

/// A tree, a treemap and details, around one selection.
class ExplorePage : public QWidget {
 public:
  ExplorePage();

  void show_document(const DocumentPtr& document);
  /// Selects the tensor with this path. False if there is none.
  bool select(std::string_view path);
  Job* job() const;

 private:
  QWidget* make_tree_card();
  QWidget* make_treemap_card();
  /// Brings the selection to the new rows, if it is among them.
  void show_rows();
  void expand_first_rows();
  void show_details();

  TreeModel* model_;
  QLineEdit* filter_;
  QLabel* tally_;
  QTreeView* tree_;
  Treemap* treemap_ = nullptr;
  DetailsPane* details_;
  /// It outlasts a reset of the model, and may be waiting for its row. The root stands for none.
  NodeId selected_ = TensorTree::root;
};

}  // namespace ckpt::gui
