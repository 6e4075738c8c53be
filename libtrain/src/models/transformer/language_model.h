#pragma once

#include <vector>

#include "models/model.h"

namespace ckpt::train {

/// A transformer's decoder alone, with plain or adaptive embeddings: fairseq's transformer_lm.
ModelFactory configure_language_model(const OptionGroup& in);
std::vector<Architecture> language_model_architectures();

}  // namespace ckpt::train
