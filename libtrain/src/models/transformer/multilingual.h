#pragma once

#include <vector>

#include "models/model.h"

namespace ckpt::train {

/// An encoder for each source language and a decoder for each target language, unless they are shared.
ModelFactory configure_multilingual_transformer(const OptionGroup& in);
std::vector<Architecture> multilingual_architectures();

}  // namespace ckpt::train
