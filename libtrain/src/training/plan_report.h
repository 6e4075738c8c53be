#pragma once

#include <string>

#include "report/log.h"
#include "training/plan.h"

namespace ckpt::train {

/// A table for people.
std::string describe(const Plan& plan, const TrainingOptions& options, const Runtime& runtime, Goal goal,
                     const Resumption* resumption);

Event to_event(const Plan& plan);

}  // namespace ckpt::train
