#include "explore/details_pane.h"

#include <QBoxLayout>
#include <numeric>

#include "charts/value_charts.h"
#include "ckpt/diff.h"
#include "support/job.h"
#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

FactList::Facts facts_of(const Document& document, const TensorTree::Node& node) {
  const Inspection& inspection = document.inspection;
  FactList::Facts facts = {{"Size", bytes_text(node.bytes) + ", " +
                                        percent_text(node.bytes, inspection.file_bytes) + " of the file"}};
  if (node.section) facts.emplace_back("Role", shown(name_of(inspection.sections[*node.section].role)));
  if (node.dtype) facts.emplace_back("Dtype", shown(*node.dtype));
  if (!node.tensor) {
    facts.emplace_back("Holds", node.children.empty() ? shown(describe_code("overhead"))
                                                      : count_text(node.tensor_count, "tensor"));
    return facts;
  }
  const TensorRow& tensor = *node.tensor;
  facts.emplace_back("Shape", shown(tensor.type->shape_text));
  if (tensor.type->device != "cpu") facts.emplace_back("Device", shown(tensor.type->device));
  if (!tensor.tied_to.empty()) facts.emplace_back("Tied to", shown(tensor.tied_to));
  if (document.copies.contains(&tensor)) facts.emplace_back("Copy of", shown(document.copy_of(&tensor)));
  return facts;
}

void add_chart(QBoxLayout* column, Chart* chart, int stretch, QWidget* control = nullptr) {
  auto* heading = new QHBoxLayout;
  heading->addWidget(plain_label(chart->accessibleName(), 1, QFont::DemiBold), 1);
  if (control) heading->addWidget(control);
  heading->addWidget(chart->save_button());
  column->addLayout(heading);
  column->addWidget(chart, stretch);
}

}  // namespace

DetailsPane::DetailsPane()
    : job_(new Job(this)),
      title_(named("details_title", new Paragraph)),
      facts_(named("facts", new FactList)),
      message_(named("details_message", new Paragraph)),
      values_(new QWidget),
      statistics_(named("statistics", new FactList)),
      histogram_(named("histogram", new HistogramChart)),
      heat_map_(named("heat_map", new HeatMapChart)) {
  title_->setFont(scaled(font(), 1.05, QFont::DemiBold));
  muted(message_);

  auto* value_column = new QVBoxLayout(values_);
  value_column->setContentsMargins({});
  value_column->addWidget(statistics_);
  add_chart(value_column, histogram_, 1, histogram_->scale_box());
  add_chart(value_column, heat_map_, 2);

  auto* column = new QVBoxLayout(this);
  column->setContentsMargins({});
  column->setSpacing(10);
  column->addWidget(title_);
  column->addWidget(facts_);
  column->addWidget(message_);
  column->addWidget(values_, 1);
  column->addStretch();

  connect(job_, &Job::failed, message_, &Paragraph::show_text);
  connect(job_, &Job::stopped, this, [this] {
    previewed_ = nullptr;
    message_->show_text("Cancelled. Select it again to read its values.");
  });
}

void DetailsPane::show_node(const DocumentPtr& document, NodeId id) {
  const TensorRow* tensor = document ? document->tree()[id].tensor : nullptr;
  if (document) {
    title_->setText(id == TensorTree::root ? short_name(document->path())
                    : tensor               ? shown(tensor->path)
                                           : shown(document->tree().full_name(id)));
    facts_->show_facts(facts_of(*document, document->tree()[id]));
  }
  if (tensor && tensor == previewed_.get()) return;
  values_->hide();
  if (tensor) {
    previewed_ = {document->file, tensor};
    read_values(document->file, *tensor);
  } else {
    previewed_ = nullptr;
    job_->abandon();
    message_->show_text("Select a tensor to see its statistics, histogram and heat map.");
  }
}

void DetailsPane::read_values(const OpenFilePtr& file, const TensorRow& tensor) {
  message_->show_text("Reading its values…");
  job_->start(
      shown(tensor.name),
      [file, &tensor](Progress& progress) {
        return blaming(file->checkpoint.source.path,
                       [&] { return preview(file->values_of(tensor), {}, progress); });
      },
      [this](const std::optional<Preview>& result) { show_preview(result); });
}

void DetailsPane::show_preview(const std::optional<Preview>& preview) {
  if (!preview) {
    message_->show_text("No statistics: it is empty, packed, complex, or a vast repetition of a few values.");
    return;
  }
  const Statistics& summary = preview->statistics;
  const std::uint64_t count =
      std::reduce(preview->histogram.begin(), preview->histogram.end(), summary.nans + summary.infinities);
  statistics_->show_facts({
      {"Values", count_text(count)},
      {"Range", number_text(summary.min) + " to " + number_text(summary.max)},
      {"Mean", number_text(summary.mean)},
      {"Deviation", number_text(summary.deviation)},
      {"Zeros", count_text(summary.zeros) + " (" + percent_text(summary.zeros, count) + ')'},
      {"Not finite",
       summary.nans + summary.infinities == 0
           ? "none"
           : count_text(summary.nans) + " NaN, " + count_text(summary.infinities) + " infinite"},
  });
  histogram_->show_preview(*preview);
  heat_map_->show_preview(*preview);
  message_->show_text({});
  values_->show();
}

}  // namespace ckpt::gui
