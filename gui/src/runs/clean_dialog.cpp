#include "runs/clean_dialog.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QPushButton>
#include <QSpinBox>
#include <algorithm>
#include <limits>

#include "converters/run_text.h"
#include "runs/checkpoint_cells.h"
#include "support/job.h"
#include "support/job_bar.h"
#include "support/theme.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

QSpinBox* count_box(const char* name, const char* meaning, int least) {
  auto* box = named(name, new QSpinBox);
  box->setAccessibleName(meaning);
  box->setRange(least, least == 0 ? std::numeric_limits<int>::max() : 9999);
  return box;
}

QComboBox* choice_box(const char* name, const QStringList& choices) {
  auto* box = named(name, new QComboBox);
  box->addItems(choices);
  return box;
}

QLayout* row_of(std::initializer_list<QWidget*> widgets) {
  auto* row = new QHBoxLayout;
  for (QWidget* widget : widgets) row->addWidget(widget);
  row->addStretch();
  return row;
}

Table::Cell plan_cell(const CleanPlan& plan, const CleanItem& item, int column) {
  switch (column) {
    case 0: return {std::string(name_of(item.action))};
    case 1: return {item.checkpoint.path.lexically_relative(plan.path).string()};
    case 2: return step_cell(item.checkpoint);
    case 3: return metric_cell(item.checkpoint);
    case 4: return item.action == CleanAction::keep ? Table::Cell() : size_cell(item.freed_bytes);
    default: return {describe_reasons(item)};
  }
}

}  // namespace

CleanDialog::CleanDialog(std::filesystem::path folder, QWidget* parent)
    : QDialog(parent),
      folder_(std::move(folder)),
      planning_(new Job(this)),
      cleaning_(new Job(this)),
      removes_(named("removes", new QCheckBox("&Remove all saves but the last"))),
      keep_last_(count_box("keep_last", "Newest saves to keep", 1)),
      keep_best_(count_box("keep_best", "Best saves to keep", 1)),
      keep_every_(count_box("keep_every", "Steps between the saves to keep", 0)),
      strips_(named("strips", new QCheckBox("&Strip the optimizer state from the older saves that stay"))),
      direction_(choice_box("direction", {"as recorded", "higher is better", "lower is better"})),
      order_(choice_box("order", {"as recorded", "by step", "by the numbers in the names", "by time"})),
      form_(make_form()),
      outcome_(named("outcome", new Paragraph)),
      error_(named("clean_error", new Banner(colours::vermilion, false))),
      warnings_(new Banner(colours::orange, false)),
      items_(named("plan", new Table({{"Action", 11},
                                      {"Checkpoint"},
                                      {"Step", 12, true},
                                      {"Metric", 11, true},
                                      {"Frees", 12, true},
                                      {"Why it stays"}}))),
      close_(named("close", new QPushButton("Close"))),
      clean_(named("clean", new QPushButton("Clean for Good"))) {
  setWindowTitle("Clean " + shown(folder_.string()));
  outcome_->setFont(scaled(font(), 1.15, QFont::DemiBold));
  auto* card = new Card;
  for (QWidget* widget : std::initializer_list<QWidget*>{outcome_, error_, warnings_})
    card->body()->addWidget(widget);
  card->body()->addWidget(items_, 1);
  auto* column = new QVBoxLayout(this);
  column->setSpacing(10);
  column->addWidget(form_);
  column->addWidget(card, 1);
  column->addLayout(make_button_row());
  resize(940, 620);

  delay_.setSingleShot(true);
  delay_.setInterval(200);
  connect(&delay_, &QTimer::timeout, this, &CleanDialog::make_plan);
  connect(planning_, &Job::failed, this,
          [this](const QString& message) { show_failure("It cannot be cleaned like this", message); });
  connect(cleaning_, &Job::failed, this,
          [this](const QString& message) { show_failure("Cleaning has stopped", message); });
  connect(cleaning_, &Job::stopped, this,
          [this] { show_failure("Stopped. All that the plan keeps is still there.", {}); });
  connect(cleaning_, &Job::running_changed, this, &CleanDialog::refresh_controls);
  choices_changed();
}

QWidget* CleanDialog::make_form() {
  removes_->setChecked(true);
  keep_every_->setSpecialValueText("(none)");
  keep_every_->setSuffix(" steps");
  keep_every_->setSingleStep(1000);
  auto* form = new QWidget;
  auto* column = new QVBoxLayout(form);
  column->setContentsMargins({});
  column->addLayout(row_of({removes_, keep_last_, plain_label("the best"), keep_best_,
                            plain_label("and one every"), keep_every_}));
  column->addWidget(strips_);
  column->addLayout(row_of({plain_label("Metric"), direction_, plain_label("Order"), order_}));
  for (const QCheckBox* box : {removes_, strips_})
    connect(box, &QCheckBox::toggled, this, &CleanDialog::choices_changed);
  for (const QSpinBox* box : {keep_last_, keep_best_, keep_every_})
    connect(box, &QSpinBox::valueChanged, this, &CleanDialog::choices_changed);
  for (const QComboBox* box : {direction_, order_})
    connect(box, &QComboBox::currentIndexChanged, this, &CleanDialog::choices_changed);
  return form;
}

QLayout* CleanDialog::make_button_row() {
  auto* progress = new JobBar({cleaning_, planning_});
  // Enter in a box must never delete anything.
  for (QPushButton* button : {close_, clean_}) button->setAutoDefault(false);
  connect(progress, &JobBar::cancel_requested, this, &CleanDialog::reject);
  connect(close_, &QPushButton::clicked, this, &CleanDialog::reject);
  connect(clean_, &QPushButton::clicked, this, &CleanDialog::carry_out);
  auto* row = new QHBoxLayout;
  row->addWidget(progress, 1);
  row->addStretch();
  row->addWidget(close_);
  row->addWidget(clean_);
  return row;
}

void CleanDialog::reject() {
  if (cleaning_->is_running()) return cleaning_->request_stop();
  QDialog::reject();
}

CleanOptions CleanDialog::options() const {
  CleanOptions chosen{.run = {.order = static_cast<RunOrder>(order_->currentIndex())},
                      .strip = strips_->isChecked()};
  if (direction_->currentIndex() > 0) chosen.run.maximize = direction_->currentIndex() == 1;
  if (!removes_->isChecked()) return chosen;
  chosen.keep_last = keep_last_->value();
  if (keep_best_->value() > 1) chosen.keep_best = keep_best_->value();
  if (keep_every_->value() > 0) chosen.keep_every = keep_every_->value();
  return chosen;
}

void CleanDialog::choices_changed() {
  planning_->abandon();
  delay_.stop();
  const bool asks_for_something = removes_->isChecked() || strips_->isChecked();
  show_failure(
      asks_for_something ? "Making the plan, and verifying what it relies on…" : "Choose what to do.", {});
  if (asks_for_something) delay_.start();
}

void CleanDialog::make_plan() {
  planning_->start(
      "Planning",
      [folder = folder_, chosen = options()](Progress& progress) {
        return std::make_shared<const CleanPlan>(plan_clean(folder, chosen, progress));
      },
      [this](const std::shared_ptr<const CleanPlan>& plan) { show_plan(plan); });
}

void CleanDialog::carry_out() {
  has_acted_ = true;
  cleaning_->start(
      "Cleaning",
      [plan = plan_](Progress& progress) {
        return std::make_shared<const CleanPlan>(clean(*plan, progress));
      },
      [this](const std::shared_ptr<const CleanPlan>& done) { show_plan(done); });
}

void CleanDialog::show_plan(std::shared_ptr<const CleanPlan> plan) {
  plan_ = std::move(plan);
  outcome_->show_text(shown(describe(*plan_)));
  error_->show_text(shown_lines(plan_->failures));
  warnings_->show_text(shown_warnings(plan_->warnings));
  items_->show_rows({plan_->items.size(), [shown_plan = plan_](std::size_t row, int column) {
                       return plan_cell(*shown_plan, shown_plan->items[row], column);
                     }});
  refresh_controls();
}

void CleanDialog::show_failure(const QString& headline, const QString& message) {
  plan_ = nullptr;
  outcome_->show_text(headline);
  error_->show_text(message);
  warnings_->show_text({});
  items_->show_rows({});
  refresh_controls();
}

void CleanDialog::refresh_controls() {
  const bool is_cleaning = cleaning_->is_running();
  const auto changes = [](const CleanItem& item) { return item.action != CleanAction::keep; };
  form_->setEnabled(!is_cleaning);
  for (QSpinBox* box : {keep_last_, keep_best_, keep_every_}) box->setEnabled(removes_->isChecked());
  close_->setHidden(is_cleaning);
  clean_->setEnabled(!is_cleaning && plan_ && !plan_->is_carried_out &&
                     std::ranges::any_of(plan_->items, changes));
}

}  // namespace ckpt::gui
