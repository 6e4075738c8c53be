#pragma once

#include "tasks/task.h"

namespace ckpt::train {

/// fairseq's `translation`: one pair of languages.
TaskFactory configure_translation(const OptionGroup& in);

}  // namespace ckpt::train
