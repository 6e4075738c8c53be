#pragma once

#include <cstdint>

#include "data/survey.h"
#include "training/learner.h"

namespace ckpt::train {

/// What a run is about to do, worked out before anything is allocated.
struct Plan {
  std::int64_t parameters = 0;
  Survey data;
  std::int64_t ranks = 1;
  /// Of each rank.
  std::int64_t batches_per_update = 1;

  /// Estimates, in bytes, for the first rank. The state is weights, gradients, optimizer state and moving
  /// average.
  std::int64_t state_bytes = 0;
  std::int64_t working_bytes = 0;
  std::int64_t program_bytes = 0;
  /// What --memory-budget leaves for a part of a batch, and the number of parts for the largest batch.
  std::optional<std::int64_t> working_limit;
  std::int64_t parts = 1;
  std::int64_t model_section_bytes = 0;
  std::int64_t checkpoint_bytes = 0;

  std::int64_t updates_per_epoch() const {
    return (data.batches + ranks * batches_per_update - 1) / (ranks * batches_per_update);
  }
  std::int64_t tokens_per_update() const {
    return data.tokens() / std::max<std::int64_t>(updates_per_epoch(), 1);
  }
  std::int64_t memory_bytes() const { return state_bytes + working_bytes + program_bytes; }
};

/// Throws if --memory-budget has no room for the longest sample.
Plan make_plan(const LearnerParts& parts, const TrainingOptions& options, const Runtime& runtime,
               const Survey& data, std::int64_t epoch, std::int64_t ranks);

/// Keeps batches within the plan's memory. It refers to the model and the criterion of `parts`.
BatchCutter make_cutter(const Plan& plan, const LearnerParts& parts, const Options& options,
                        const Runtime& runtime);

/// Throws unless all ranks have the same model, data and place to start from.
void check_same_on_all_ranks(const Plan& plan, const RunState& state, Group& group);

void warn_if_beyond_memory(const Plan& plan, const Runtime& runtime);

}  // namespace ckpt::train
