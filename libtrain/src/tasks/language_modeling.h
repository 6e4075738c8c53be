#pragma once

#include "tasks/task.h"

namespace ckpt::train {

/// fairseq's `language_modeling`: each token of running text, from those before it.
TaskFactory configure_language_modeling(const OptionGroup& in);

}  // namespace ckpt::train
