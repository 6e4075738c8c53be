#pragma once

#include "tasks/task.h"

namespace ckpt::train {

/// fairseq's `masked_lm`: hidden tokens of running text, from those around them.
TaskFactory configure_masked_lm(const OptionGroup& in);

}  // namespace ckpt::train
