#pragma once

#include <QStackedWidget>

#include "document/comparison.h"

class QCheckBox;
class QTabBar;

namespace ckpt::gui {

class BarChart;
class Job;
class OverlayCard;
class Paragraph;
class Table;
class Waterfall;

/// Why two checkpoints differ in size, how far the weights moved, and which tensors and settings changed.
class ComparePage : public QStackedWidget {
 public:
  /// `compare` asks for a second file, `swap` exchanges the two, and `read_values` completes a quick
  /// comparison.
  ComparePage(QAction* compare, QAction* swap, QAction* read_values);

  /// Without a comparison, it invites one.
  void show_comparison(const ComparisonPtr& comparison, const QString& before = {},
                       const QString& after = {});
  Job* job() const;

 private:
  QWidget* make_results(QAction* swap);
  QWidget* make_tables();
  void show_tensors();
  /// Takes a position in the comparison's tensors.
  void select(std::size_t position);
  void highlight_selection();

  ComparisonPtr comparison_;
  std::optional<std::size_t> selected_;
  QWidget* read_values_;
  Paragraph* headline_;
  Paragraph* unconfirmed_;
  Waterfall* waterfall_;
  BarChart* layers_;
  OverlayCard* overlay_;
  QTabBar* table_tabs_;
  QCheckBox* with_unchanged_;
  Table* tensors_;
  Table* settings_;
};

}  // namespace ckpt::gui
