#pragma once

#include <vector>

#include "models/model.h"

namespace ckpt::train {

/// The encoder-decoder of Vaswani et al., with fairseq's options and parameter names.
ModelFactory configure_transformer(const OptionGroup& in);
std::vector<Architecture> transformer_architectures();

/// The same as the Marian toolkit builds it: with other sinusoids, a fixed bias on the output, and the row of
/// padding as the decoder's first input. fairseq has no such model.
ModelFactory configure_marian(const OptionGroup& in);
std::vector<Architecture> marian_architectures();

}  // namespace ckpt::train
