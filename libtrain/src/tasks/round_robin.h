#pragma once

#include "tasks/task.h"

namespace ckpt::train {

/// fairseq's multilingual_translation: each batch holds as many sentence pairs of every direction.
TaskFactory configure_round_robin(const OptionGroup& in);

}  // namespace ckpt::train
