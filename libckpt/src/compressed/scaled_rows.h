#pragma once

#include "compressed/compressed.h"

namespace ckpt::compressed {

/// [rows, 1], in the matrix's own dtype, which is the one that its loader will hold them in.
Tensor row_scales(const Tensor& matrix, const Scheme& scheme);

/// Reading them adds to `meter`, and throws, with `name`, at a value that is not finite.
Tensor row_codes(const Tensor& matrix, const Scheme& scheme, std::shared_ptr<ErrorMeter> meter,
                 std::string name);

}  // namespace ckpt::compressed
