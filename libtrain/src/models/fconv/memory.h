#pragma once

#include <cstdint>

#include "data/survey.h"
#include "models/fconv/options.h"

namespace ckpt::train::fconv {

/// An estimate of what a forward and backward pass takes below the output layer, beyond weights and
/// gradients.
std::int64_t activation_bytes(const NetworkOptions& options, const BatchShape& shape,
                              std::int64_t element_bytes);

}  // namespace ckpt::train::fconv
