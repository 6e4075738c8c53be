#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// What a checkpoint says about its place in a run. Whatever it does not record is null or empty.
struct TrainingRecord {
  std::optional<std::int64_t> step;
  std::optional<std::int64_t> epoch;
  /// What the run picks its best by, and this checkpoint's value of it.
  std::string metric;
  std::optional<double> score;
  std::optional<bool> maximizes;
  /// The names of the run's best checkpoints so far, one for each metric that it watches.
  std::vector<std::string> best_names;
  /// Whether its trainer gave it the name that it has, as opposed to a person.
  std::optional<bool> has_trainers_name;
  /// Its trainer would pass over its optimizer state, for want of another part.
  bool is_incomplete = false;
  /// A hash of the first thing that its run logged, which all saves of the run share.
  std::optional<std::size_t> origin;
  /// The steps of the lowest and the highest score so far, if the run logs those between its saves too.
  std::optional<std::pair<std::int64_t, std::int64_t>> extreme_steps;
  /// Tells runs apart that save into one folder.
  std::string series;
};

/// What a record is read from.
struct RecordSource {
  const Checkpoint& checkpoint;
  /// Of its file or folder.
  std::string_view name;
  /// The folder's trainer_state.json, or None.
  Value trainer_state;
  /// If not empty, the metric to read in place of the run's own.
  std::string_view metric;
};

TrainingRecord training_record(const RecordSource& source);

// For the table of frameworks. Each adds to a record that has the row's step.
void read_fairseq_record(const RecordSource& source, TrainingRecord& record);
void read_lightning_record(const RecordSource& source, TrainingRecord& record);
void read_trainer_record(const RecordSource& source, TrainingRecord& record);

}  // namespace ckpt
