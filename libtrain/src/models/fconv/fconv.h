#pragma once

#include <vector>

#include "models/model.h"

namespace ckpt::train {

/// The story model of Fan, Lewis and Dauphin: gated convolutions with self-attention, and fusion with a
/// pretrained model. It has fairseq's options and parameter names.
ModelFactory configure_fconv(const OptionGroup& in);
std::vector<Architecture> fconv_architectures();

}  // namespace ckpt::train
