#pragma once

#include "ckpt/preview.h"
#include "document/document.h"
#include "support/widgets.h"

namespace ckpt::gui {

class HeatMapChart;
class HistogramChart;
class Job;

/// What there is to say of the selected tensor or group. A tensor's values are read in the background.
class DetailsPane : public QWidget {
 public:
  DetailsPane();

  /// The root stands for no selection.
  void show_node(const DocumentPtr& document, NodeId id);
  Job* job() const { return job_; }

 private:
  void read_values(const OpenFilePtr& file, const TensorRow& tensor);
  void show_preview(const std::optional<Preview>& preview);

  Job* job_;
  /// The tensor whose values are shown or on their way.
  std::shared_ptr<const TensorRow> previewed_;
  Paragraph* title_;
  FactList* facts_;
  Paragraph* message_;
  QWidget* values_;
  FactList* statistics_;
  HistogramChart* histogram_;
  HeatMapChart* heat_map_;
};

}  // namespace ckpt::gui
