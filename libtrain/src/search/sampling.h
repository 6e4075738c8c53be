#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "options/search_options.h"

namespace ckpt::train {

/// Draws a token for each row of `log_probs` from those that --sampling-topk and --sampling-topp admit, as
/// [row, 1]. Each row has its own number in [0, 1). A row that allows no token gets any.
at::Tensor draw_tokens(const at::Tensor& log_probs, std::span<double> uniforms, const SearchOptions& options);

}  // namespace ckpt::train
