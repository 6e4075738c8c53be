#include "compare/overlay_card.h"

#include <QBoxLayout>

#include "charts/value_charts.h"
#include "support/job.h"
#include "support/text.h"

namespace ckpt::gui {

OverlayCard::OverlayCard()
    : Card("Values"),
      job_(new Job(this)),
      title_(named("overlay_title", new Paragraph)),
      message_(named("overlay_message", new Paragraph)),
      histogram_(named("overlay", new HistogramChart)),
      statistics_(named("overlay_statistics", new FactList)) {
  heading()->addWidget(histogram_->scale_box());
  heading()->addWidget(histogram_->save_button());
  body()->addWidget(title_);
  body()->addWidget(muted(message_));
  body()->addWidget(histogram_, 1);
  body()->addWidget(statistics_);
  body()->addStretch();
  connect(job_, &Job::failed, this, &OverlayCard::show_message);
  connect(job_, &Job::stopped, this, [this] { show_message("Cancelled."); });
  clear();
}

void OverlayCard::clear() {
  job_->abandon();
  title_->show_text({});
  show_message("Select a tensor below to lay its histogram before over its histogram after.");
}

void OverlayCard::show_change(const ComparisonPtr& comparison, std::size_t position) {
  const ChangeRow change = comparison->tensors[position];
  title_->show_text(shown((change.after ? change.after : change.before)->path));
  show_message("Reading its values…");
  job_->start(
      title_->text(),
      [comparison, change](Progress& progress) {
        const std::array sides = {change.before ? comparison->before->values_of(*change.before) : Tensor(),
                                  change.after ? comparison->after->values_of(*change.after) : Tensor()};
        return previews(sides, {.cells = 16}, progress);
      },
      [this](const std::vector<std::optional<Preview>>& sides) { show_previews(sides[0], sides[1]); });
}

void OverlayCard::show_message(const QString& text) {
  message_->show_text(text);
  histogram_->setVisible(text.isEmpty());
  statistics_->setVisible(text.isEmpty());
}

void OverlayCard::show_previews(const std::optional<Preview>& before, const std::optional<Preview>& after) {
  if (!before && !after) return show_message("It has no values that a histogram could show.");
  const auto transition = [&](double Statistics::* figure) {
    const auto text = [&](const std::optional<Preview>& side) {
      return side ? number_text(side->statistics.*figure) : "none";
    };
    return text(before) + " → " + text(after);
  };
  histogram_->show_pair(before, after);
  statistics_->show_facts(
      {{"Mean", transition(&Statistics::mean)}, {"Deviation", transition(&Statistics::deviation)}});
  show_message({});
}

}  // namespace ckpt::gui
