#pragma once

#include "tasks/task.h"

namespace ckpt::train {

/// fairseq's `sentence_ranking`: the best of several options for a context.
TaskFactory configure_sentence_ranking(const OptionGroup& in);

}  // namespace ckpt::train
