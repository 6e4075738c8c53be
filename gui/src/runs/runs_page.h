#pragma once

#include <QWidget>
#include <memory>

#include "converters/runs.h"

class QComboBox;
class QLabel;
class QPushButton;

namespace ckpt::gui {

class Banner;
class MetricCurve;
class Paragraph;
class RunTreemap;
class Table;

/// A folder of runs: where its bytes are, and the metric and the checkpoints of the chosen run.
class RunsPage : public QWidget {
  Q_OBJECT

 public:
  RunsPage();

  void show_usage(std::shared_ptr<const DiskUsage> usage, const std::filesystem::path& folder);

 signals:
  void open_requested(const std::filesystem::path& checkpoint);
  void pack_requested(const std::filesystem::path& run);
  void clean_requested(const std::filesystem::path& folder);

 private:
  QWidget* make_run_card();
  void show_run(int index);
  const Run& chosen_run() const;

  std::shared_ptr<const DiskUsage> usage_;
  std::filesystem::path folder_;

  QLabel* headline_;
  Paragraph* reclaimable_;
  Banner* warnings_;
  RunTreemap* treemap_;
  MetricCurve* curve_;
  QComboBox* chooser_;
  Paragraph* about_run_;
  Table* checkpoints_;
  QPushButton* clean_all_;
  QPushButton* clean_run_;
};

}  // namespace ckpt::gui
