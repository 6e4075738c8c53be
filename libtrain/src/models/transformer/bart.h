#pragma once

#include <vector>

#include "models/model.h"

namespace ckpt::train {

/// BART and mBART: an encoder-decoder that starts as BERT does, with a head for the task's labels if it has
/// any.
ModelFactory configure_bart(const OptionGroup& in);
std::vector<Architecture> bart_architectures();

}  // namespace ckpt::train
