#pragma once

#include "tasks/task.h"

namespace ckpt::train {

/// fairseq's `translation_multi_simple_epoch`: many pairs in one model, told apart by language tokens.
TaskFactory configure_multilingual(const OptionGroup& in);

}  // namespace ckpt::train
