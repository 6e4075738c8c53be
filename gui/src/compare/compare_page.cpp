#include "compare/compare_page.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QLineEdit>
#include <QPushButton>
#include <QScrollArea>
#include <QSplitter>
#include <QTabBar>
#include <cmath>

#include "charts/bar_chart.h"
#include "charts/waterfall.h"
#include "compare/change_tables.h"
#include "compare/overlay_card.h"
#include "support/text.h"
#include "support/theme.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

QWidget* make_invitation(QAction* compare) {
  auto* page = new QWidget;
  auto* column = new QVBoxLayout(page);
  column->setSpacing(12);
  column->addStretch(2);
  column->addWidget(plain_label("Compare it with a second checkpoint", 1.5, QFont::DemiBold), 0,
                    Qt::AlignHCenter);
  column->addWidget(
      muted(plain_label("Drop one here, or choose it, to see why the sizes differ and what changed.")), 0,
      Qt::AlignHCenter);
  column->addWidget(button_for(compare), 0, Qt::AlignHCenter);
  column->addStretch(3);
  return page;
}

QString headline_of(const Comparison& comparison, const QString& before, const QString& after) {
  const Difference& difference = comparison.difference;
  const auto [smaller, larger] = std::minmax(difference.bytes_before, difference.bytes_after);
  const char* relation = smaller == difference.bytes_before ? "larger" : "smaller";
  const QString size =
      smaller == larger
          ? QString("%1 is the same size as %2").arg(after, before)
          : QString("%1 is %2 %3 than %4").arg(after, bytes_text(larger - smaller), relation, before);
  return comparison.is_same() ? size + ", and its contents are the same" : size;
}

QString caveats_of(const Comparison& comparison) {
  QString text = shown_warnings(comparison.warnings);
  if (const auto& questions = comparison.difference.unconfirmed; !questions.empty()) {
    text += comparison.depth == Depth::metadata ? "\nNot known until the values have been read: "
                                                : "\nNot compared: ";
    text += shown_lines(questions).replace('\n', "; ");
  }
  return text.trimmed();
}

QString footnote_of(const Comparison& comparison) {
  const std::size_t listed = comparison.difference.modules.size();
  if (comparison.depth == Depth::metadata) return "The values have not been read yet.";
  if (listed == 0) return "The two have no weights in common.";
  if (listed == comparison.module_count) return {};
  return QString("The %1 largest of %2").arg(count_text(listed), count_text(comparison.module_count));
}

std::vector<BarChart::Bar> movement_bars(const std::vector<ModuleChange>& modules) {
  std::vector<BarChart::Bar> bars;
  bars.reserve(modules.size());
  for (const ModuleChange& module : modules) {
    const auto& [max_abs, rel_l2, cosine] = module.movement;
    const bool is_finite = std::isfinite(rel_l2);
    bars.push_back({shown(module.name), rel_l2,
                    module.frozen() ? "frozen"
                    : module.measured == 0 || (max_abs == 0 && module.measured < module.tensors)
                        ? "not measured"
                    : is_finite ? QString::asprintf("%#.3g%%", 100 * rel_l2).replace(".%", "%")
                                : number_text(rel_l2),
                    QString("%1 of %2 changed\nRelative L2 %3, max change %4, cosine %5")
                        .arg(count_text(module.changed), count_text(module.tensors, "tensor"),
                             number_text(rel_l2), number_text(max_abs), QString::number(cosine, 'f', 6)),
                    is_finite ? colours::green : colours::vermilion});
  }
  return bars;
}

}  // namespace

ComparePage::ComparePage(QAction* compare, QAction* swap, QAction* read_values)
    : read_values_(named("compare_values", button_for(read_values))),
      headline_(named("headline", new Paragraph)),
      unconfirmed_(new Paragraph),
      waterfall_(named("waterfall", new Waterfall("Why the size differs"))),
      layers_(named("layers", new BarChart("Change by layer"))),
      overlay_(new OverlayCard),
      table_tabs_(named("table_tabs", new QTabBar)),
      with_unchanged_(named("with_unchanged", new QCheckBox("&Unchanged too"))),
      tensors_(named("tensor_changes", make_tensor_table())),
      settings_(named("setting_changes", make_setting_table())) {
  addWidget(make_invitation(compare));
  addWidget(make_results(swap));
}

QWidget* ComparePage::make_results(QAction* swap) {
  headline_->setFont(scaled(font(), 1.3, QFont::DemiBold));
  auto* heading = new QHBoxLayout;
  heading->setContentsMargins(4, 0, 0, 0);
  heading->addWidget(headline_, 1);
  heading->addWidget(read_values_);
  heading->addWidget(button_for(swap));

  Card* layers = layers_->in_card(scrolling(layers_));
  layers->heading()->insertWidget(1, muted(plain_label("relative L2")));
  auto* charts = new QWidget;
  auto* side_by_side = new QHBoxLayout(charts);
  side_by_side->setContentsMargins({});
  side_by_side->setSpacing(10);
  side_by_side->addWidget(waterfall_->in_card(), 6);
  side_by_side->addWidget(layers, 5);
  side_by_side->addWidget(overlay_, 5);

  auto* splitter = new QSplitter(Qt::Vertical);
  splitter->addWidget(charts);
  splitter->addWidget(make_tables());
  splitter->setHandleWidth(10);
  splitter->setSizes({1150, 850});

  auto* page = new QWidget;
  auto* column = new QVBoxLayout(page);
  column->addLayout(heading);
  column->addWidget(muted(unconfirmed_));
  column->addWidget(splitter, 1);
  return page;
}

QWidget* ComparePage::make_tables() {
  auto* tables = new QStackedWidget;
  QLineEdit* filter = filter_box("Filter");
  for (Table* table : {tensors_, settings_}) {
    tables->addWidget(table);
    table_tabs_->addTab({});
    connect(filter, &QLineEdit::textChanged, table, &Table::set_filter);
  }
  table_tabs_->setDrawBase(false);
  connect(table_tabs_, &QTabBar::currentChanged, this, [this, tables](int index) {
    tables->setCurrentIndex(index);
    with_unchanged_->setEnabled(tables->currentWidget() == tensors_);
  });
  connect(with_unchanged_, &QCheckBox::toggled, this, &ComparePage::show_tensors);
  connect(tensors_->model(), &QAbstractItemModel::modelReset, this, &ComparePage::highlight_selection);
  connect(tensors_->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
          [this](const QModelIndex& index) {
            if (!index.isValid()) return;
            const std::size_t row = tensors_->row_at(index);
            select(with_unchanged_->isChecked() ? row : comparison_->changed[row]);
          });

  auto* card = new Card;
  card->heading()->setSpacing(12);
  card->heading()->addWidget(table_tabs_);
  card->heading()->addWidget(filter, 1);
  card->heading()->addWidget(with_unchanged_);
  card->body()->addWidget(tables);
  return card;
}

void ComparePage::show_comparison(const ComparisonPtr& comparison, const QString& before,
                                  const QString& after) {
  comparison_ = comparison;
  selected_.reset();
  overlay_->clear();
  setCurrentIndex(comparison ? 1 : 0);
  if (!comparison) {
    tensors_->show_rows({});
    settings_->show_rows({});
    return;
  }
  const Difference& difference = comparison->difference;
  headline_->setText(headline_of(*comparison, before, after));
  unconfirmed_->show_text(caveats_of(*comparison));
  waterfall_->show_change({before, difference.bytes_before}, difference.causes,
                          {after, difference.bytes_after});
  layers_->show_bars(movement_bars(difference.modules), footnote_of(*comparison));
  read_values_->setVisible(comparison->depth == Depth::metadata);
  show_tensors();
  scrolls_to_selection_ = comparison->most_moved.has_value();
  if (comparison->most_moved) select(*comparison->most_moved);
  Table::Rows settings = setting_rows(comparison);
  table_tabs_->setTabText(1, QString("Changed settings (%1)").arg(count_text(settings.count)));
  settings_->show_rows(std::move(settings));
}

void ComparePage::show_tensors() {
  Table::Rows rows = tensor_rows(comparison_, with_unchanged_->isChecked());
  table_tabs_->setTabText(0, QString("Tensors (%1)").arg(count_text(rows.count)));
  tensors_->show_rows(std::move(rows));
}

void ComparePage::select(std::size_t position) {
  if (std::exchange(selected_, position) != position) overlay_->show_change(comparison_, position);
}

void ComparePage::highlight_selection() {
  if (!selected_) return;
  const auto& changed = comparison_->changed;
  const std::size_t among_changed = std::ranges::find(changed, *selected_) - changed.begin();
  if (!tensors_->highlight(with_unchanged_->isChecked() ? *selected_ : among_changed)) return;
  // Once only: who sorts wants to see the top.
  if (std::exchange(scrolls_to_selection_, false)) tensors_->scroll_to_selection();
}

Job* ComparePage::job() const { return overlay_->job(); }

}  // namespace ckpt::gui
