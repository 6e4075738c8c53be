#pragma once

#include <vector>

#include "models/model.h"

namespace ckpt::train {

/// The encoder-decoder of Vaswani et al., with fairseq's options and parameter names.
ModelFactory configure_transformer(const OptionGroup& in);
std::vector<Architecture> transformer_architectures();

}  // namespace ckpt::train
