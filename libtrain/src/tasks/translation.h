#pragma once

#include "tasks/task.h"

namespace ckpt::train {

/// fairseq's `translation`: one pair of languages.
TaskFactory configure_translation(const OptionGroup& in);
/// The same with mBART's language tokens: after each sentence, and as the decoder's start.
TaskFactory configure_mbart_translation(const OptionGroup& in);

}  // namespace ckpt::train
