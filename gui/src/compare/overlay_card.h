#pragma once

#include "ckpt/preview.h"
#include "document/comparison.h"
#include "support/widgets.h"

namespace ckpt::gui {

class HistogramChart;
class Job;

/// One tensor's histogram in the first file, laid over that in the second.
class OverlayCard : public Card {
 public:
  OverlayCard();

  /// Reads the values in the background. `position` is in the comparison's tensors.
  void show_change(const ComparisonPtr& comparison, std::size_t position);
  void clear();
  Job* job() const { return job_; }

 private:
  void show_message(const QString& text);
  void show_previews(const std::optional<Preview>& before, const std::optional<Preview>& after);

  Job* job_;
  Paragraph* title_;
  Paragraph* message_;
  HistogramChart* histogram_;
  FactList* statistics_;
};

}  // namespace ckpt::gui
