#pragma once

#include <QStackedWidget>

#include "document/document.h"

class QCheckBox;
class QTabBar;

namespace ckpt::gui {

class BarChart;
class Paragraph;
class Table;
class Waterfall;

/// Why two checkpoints differ in size, how far the weights moved, and which tensors and settings changed.
class ComparePage : public QStackedWidget {
 public:
  /// `compare` asks for a second file, and `swap` exchanges the two.
  ComparePage(QAction* compare, QAction* swap);

  /// Without a comparison, it invites one.
  void show_comparison(const ComparisonPtr& comparison, const QString& before = {},
                       const QString& after = {});

 private:
  QWidget* make_results(QAction* swap);
  QWidget* make_tables();
  void show_tensors();

  ComparisonPtr comparison_;
  Paragraph* headline_;
  Paragraph* unconfirmed_;
  Waterfall* waterfall_;
  BarChart* layers_;
  QTabBar* table_tabs_;
  QCheckBox* with_unchanged_;
  Table* tensors_;
  Table* settings_;
};

}  // namespace ckpt::gui
