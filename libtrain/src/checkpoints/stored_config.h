#pragma once

#include "ckpt/value.h"
#include "options/options.h"

namespace ckpt::train {

/// fairseq's `cfg`, from the options that a run declared.
Value stored_config(const Options& options);

}  // namespace ckpt::train
