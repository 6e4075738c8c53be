#include "runs/runs_page.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QPushButton>
#include <algorithm>

#include "converters/run_text.h"
#include "runs/checkpoint_cells.h"
#include "runs/metric_curve.h"
#include "runs/run_treemap.h"
#include "support/theme.h"
#include "support/widgets.h"

namespace ckpt::gui {

RunsPage::RunsPage()
    : headline_(named("runs_headline", plain_label({}, 1.3, QFont::DemiBold))),
      reclaimable_(named("reclaimable", new Paragraph)),
      warnings_(new Banner(colours::orange, false)),
      treemap_(named("run_treemap", new RunTreemap)),
      curve_(named("metric_curve", new MetricCurve)),
      chooser_(named("run_chooser", new QComboBox)),
      about_run_(new Paragraph),
      checkpoints_(named("run_checkpoints", new Table({{"Checkpoint"},
                                                       {"Step", 13, true},
                                                       {"Metric", 12, true},
                                                       {"Size", 13, true},
                                                       {"Weights", 13, true},
                                                       {"Optimizer", 13, true},
                                                       {"Remarks"}}))),
      clean_all_(named("clean_all", new QPushButton("Clean &All…"))),
      clean_run_(named("clean_run", new QPushButton("&Clean This Run…"))) {
  auto* heading = new QHBoxLayout;
  heading->addWidget(headline_, 1);
  heading->addWidget(clean_all_);
  auto* charts = new QHBoxLayout;
  charts->setSpacing(10);
  charts->addWidget(treemap_->in_card(), 3);
  charts->addWidget(curve_->in_card(), 2);

  auto* column = new QVBoxLayout(this);
  column->addLayout(heading);
  column->addWidget(muted(reclaimable_));
  column->addWidget(warnings_);
  column->addLayout(charts, 6);
  column->addWidget(make_run_card(), 5);

  connect(chooser_, &QComboBox::currentIndexChanged, this, &RunsPage::show_run);
  connect(treemap_, &RunTreemap::run_chosen, chooser_, &QComboBox::setCurrentIndex);
  connect(treemap_, &RunTreemap::checkpoint_opened, this, &RunsPage::open_requested);
  connect(checkpoints_, &Table::activated, this, [this](const QModelIndex& index) {
    emit open_requested(chosen_run().checkpoints[checkpoints_->row_at(index)].path);
  });
  connect(clean_all_, &QPushButton::clicked, this, [this] { emit clean_requested(folder_); });
  connect(clean_run_, &QPushButton::clicked, this, [this] { emit clean_requested(chosen_run().path); });
}

QWidget* RunsPage::make_run_card() {
  chooser_->setAccessibleName("Run");
  chooser_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  auto* card = new Card;
  card->heading()->addWidget(chooser_, 1000);
  auto* pack = named("pack_run", new QPushButton("&Pack This Run…"));
  connect(pack, &QPushButton::clicked, this, [this] { emit pack_requested(chosen_run().path); });
  card->heading()->addWidget(pack);
  card->heading()->addWidget(clean_run_);
  card->body()->addWidget(muted(about_run_));
  card->body()->addWidget(checkpoints_, 1);
  return card;
}

const Run& RunsPage::chosen_run() const { return usage_->runs.at(chooser_->currentIndex()); }

void RunsPage::show_usage(std::shared_ptr<const DiskUsage> usage, const std::filesystem::path& folder) {
  const int chosen_before = folder == folder_ ? chooser_->currentIndex() : -1;
  chooser_->clear();
  usage_ = std::move(usage);
  folder_ = folder;
  treemap_->show_usage(usage_);
  if (!usage_) return;
  const std::vector<Run>& runs = usage_->runs;
  headline_->setText(QString("%1 in %2, and %3 in other files")
                         .arg(bytes_text(usage_->bytes - usage_->other_bytes), count_text(runs.size(), "run"),
                              bytes_text(usage_->other_bytes)));
  reclaimable_->show_text(shown(describe(usage_->reclaimable)));
  warnings_->show_text(shown_warnings(usage_->warnings));
  clean_all_->setVisible(runs.size() > 1);
  for (const Run& run : runs) {
    chooser_->addItem(QString("%1 — %2 in %3")
                          .arg(shown(run.path.string()), bytes_text(run.bytes),
                               count_text(run.checkpoints.size(), run.is_cache ? "revision" : "checkpoint")));
  }
  const auto largest = static_cast<int>(std::ranges::max_element(runs, {}, &Run::bytes) - runs.begin());
  chooser_->setCurrentIndex(chosen_before >= 0 && chosen_before < chooser_->count() ? chosen_before
                                                                                    : largest);
}

void RunsPage::show_run(int index) {
  if (index < 0) return checkpoints_->show_rows({});
  const Run& run = chosen_run();
  treemap_->mark_run(index);
  curve_->show_run(run);
  clean_run_->setEnabled(!run.is_cache);
  about_run_->show_text(shown(run.open_question.empty() ? describe(run.reclaimable)
                                                        : "To clean it: " + run.open_question + '.'));
  const auto cell = [usage = usage_, &run](std::size_t row, int column) -> Table::Cell {
    const RunCheckpoint& checkpoint = run.checkpoints[row];
    switch (column) {
      case 0: return {name_in(run, checkpoint)};
      case 1: return step_cell(checkpoint);
      case 2: return metric_cell(checkpoint);
      case 3: return size_cell(checkpoint.bytes);
      case 4: return size_cell(checkpoint.bytes_of(Role::weights));
      case 5: return size_cell(checkpoint.bytes_of(Role::optimizer));
      default: return {remarks_on(run, checkpoint)};
    }
  };
  checkpoints_->show_rows({run.checkpoints.size(), cell});
}

}  // namespace ckpt::gui
