#pragma once

// What the terminal, the page and the window all say of a run.

#include "converters/runs.h"

namespace ckpt {

/// Its path from the run's folder.
std::string name_in(const Run& run, const RunCheckpoint& checkpoint);
/// Such as `best, copy of checkpoint3.pt`, or what is wrong with it.
std::string remarks_on(const Run& run, const RunCheckpoint& checkpoint);
/// Such as `loss (lower is better)`.
std::string describe_metric(const Run& run);
/// A sentence.
std::string describe(const Reclaimable& reclaimable);
/// Why it stays, and whether it was verified.
std::string describe_reasons(const CleanItem& item);
/// A sentence on what it would do, or has done.
std::string describe(const CleanPlan& plan);

/// The saves of a run that have a finite value of its metric, one for each step. They point into the run.
struct ScoreCurve {
  /// `step`, or else `epoch`, or else `save`.
  std::string x_name;
  std::vector<std::pair<double, const RunCheckpoint*>> points;
};

ScoreCurve score_curve(const Run& run);

}  // namespace ckpt
