#pragma once

#include "tasks/task.h"

namespace ckpt::train {

/// fairseq's `sentence_prediction`: a class, or numbers, for a sentence or a pair.
TaskFactory configure_sentence_prediction(const OptionGroup& in);

}  // namespace ckpt::train
