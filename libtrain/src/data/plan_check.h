#pragma once

#include "data/batch_stream.h"

namespace ckpt::train {

/// Names the first of a plan's samples that are too long, and its limit: in a warning if the pass skips such
/// samples, and otherwise in an error.
void report_too_long(const EpochPlan& plan, const Split& split, const PassOptions& options);

/// Reports any samples that are too long, and throws if the plan has no batch.
void check_plan(const EpochPlan& plan, const Split& split, const PassOptions& options);

}  // namespace ckpt::train
