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
  /// Makes a change that may reset the model, and then brings back the selection if it is still shown.
  void keeping_selection(const std::function<void()>& change);
  void expand_first_rows();
  void show_details();

  TreeModel* model_;
  QLineEdit* filter_;
  QLabel* tally_;
  QTreeView* tree_;
  Treemap* treemap_ = nullptr;
  DetailsPane* details_;
};

}  // namespace ckpt::gui
