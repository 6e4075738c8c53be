#pragma once

#include <vector>

#include "models/model.h"

namespace ckpt::train {

/// A transformer's encoder with a head for masked tokens, and one for the task's labels if it has any.
ModelFactory configure_roberta(const OptionGroup& in);
std::vector<Architecture> roberta_architectures();

}  // namespace ckpt::train
