#pragma once

#include <vector>

#include "models/model.h"

namespace ckpt::train {

/// `fconv`, the convolutional sequence-to-sequence model of Gehring et al.
ModelFactory configure_conv_s2s(const OptionGroup& in);
std::vector<Architecture> conv_s2s_architectures();

/// `fconv_lm`, the gated convolutional language model of Dauphin et al.: that model's decoder alone.
ModelFactory configure_conv_lm(const OptionGroup& in);
std::vector<Architecture> conv_lm_architectures();

}  // namespace ckpt::train
