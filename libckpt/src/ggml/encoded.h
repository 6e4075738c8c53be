#pragma once

#include <string>
#include <vector>

#include "ckpt/quantize.h"
#include "ggml/blocks.h"

namespace ckpt::ggml {

/// A floating tensor, lazily quantized. Its rows must be whole blocks of a type that has an encoder.
/// `importance` is empty, or has a weight for each column. Reading feeds `meter`, and throws, calling the
/// tensor `name`, at a value that the type cannot hold.
TensorRecord encoded(const Tensor& tensor, const BlockType& type, std::vector<float> importance,
                     std::shared_ptr<ErrorMeter> meter, std::string name);

}  // namespace ckpt::ggml
