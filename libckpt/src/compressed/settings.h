#pragma once

#include <string>
#include <vector>

#include "compressed/compressed.h"

namespace ckpt::compressed {

/// config.json's `quantization_config`. A loader quantizes each linear layer that this does not tell it to
/// ignore, so `spared` must have all the modules with a matrix that are not among the `quantized`.
Value quantization_config(const Scheme& scheme, const std::vector<std::string>& quantized,
                          const std::vector<std::string>& spared);

}  // namespace ckpt::compressed
