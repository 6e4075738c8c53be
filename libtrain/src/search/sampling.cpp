#include "search/sampling.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/searchsorted.h>

#include <cmath>

#include "nn/ops.h"

namespace ckpt::train {
namespace {

/// The place in each row at which the running sum of the probabilities passes that share of their total.
at::Tensor draw_places(const at::Tensor& log_probs, const at::Tensor& shares) {
  const at::Tensor sums = log_probs.softmax(1).nan_to_num_().cumsum(1, at::kDouble);
  return at::searchsorted(sums, sums.narrow(1, -1, 1) * shares, /*out_int32=*/false, /*right=*/true)
      .clamp_max_(sums.size(1) - 1);
}

}  // namespace

at::Tensor draw_tokens(const at::Tensor& log_probs, std::span<double> uniforms,
                       const SearchOptions& options) {
  const at::Tensor shares =
      upload(at::from_blob(uniforms.data(), {std::ssize(uniforms), 1}, at::kDouble), log_probs.device());
  if (options.top_k <= 0 && options.top_p <= 0) return draw_places(log_probs, shares);
  const std::int64_t symbols = log_probs.size(1);
  auto [best, tokens] = log_probs.topk(options.top_k > 0 ? std::min(options.top_k, symbols) : symbols, 1);
  if (options.top_p > 0) {
    const at::Tensor chances = options.top_k > 0 ? best.softmax(1) : best.exp();
    best.masked_fill_(chances.cumsum(1) - chances >= options.top_p, -HUGE_VAL);
  }
  return tokens.gather(1, draw_places(best, shares));
}

}  // namespace ckpt::train
