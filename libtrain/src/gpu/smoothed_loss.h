#pragma once

#include "gpu/numbers.h"

namespace ckpt::train::gpu {

inline std::int64_t count_blocks(const SmoothedLoss& loss) { return loss.rows; }

template <typename Number, typename Block>
CKPT_DEVICE void execute(const SmoothedLoss& loss, const Block& block) {
  const std::int64_t first = block.index * loss.symbols;
  const std::int64_t target = loss.targets[block.index];
  const auto logit = [&](std::int64_t symbol) { return load<Number>(loss.logits, first + symbol); };
  // Every thread has read it by the end of the first reduction, and so before any writes.
  const float wanted = target >= 0 && target < loss.symbols ? logit(target) : NAN;
  const float highest = reduce_columns(block, loss.symbols, logit, Larger(), -INFINITY);
  const auto excess = [&](std::int64_t symbol) { return logit(symbol) - highest; };
  const auto power = [&](std::int64_t symbol) { return expf(excess(symbol)); };
  const float total = reduce_columns(block, loss.symbols, power);

  const float nll = logf(total) - (wanted - highest);
  const float nll_of_all = loss.floor > 0 ? static_cast<float>(loss.symbols) * logf(total) -
                                                reduce_columns(block, loss.symbols, excess)
                                          : 0;
  const float scale = loss.scale ? *loss.scale : 1;
  for_each_column(block, loss.symbols, [&](std::int64_t symbol) {
    const float share = symbol == target ? loss.floor + loss.peak : loss.floor;
    store<Number>(loss.logits, first + symbol, scale * (power(symbol) / total - share));
    if (symbol > 0) return;
    loss.losses[2 * block.index] = loss.peak * nll + loss.floor * nll_of_all;
    loss.losses[2 * block.index + 1] = nll;
  });
}

}  // namespace ckpt::train::gpu
