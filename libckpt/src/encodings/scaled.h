#pragma once

#include "encodings/affine.h"

namespace ckpt::encodings {

/// `levels`, with the scales and the order of groups that compressed-tensors and its kin store beside `key`.
Affine with_scales(const Codes& codes, const std::string& key, const Tensor& levels);

}  // namespace ckpt::encodings
