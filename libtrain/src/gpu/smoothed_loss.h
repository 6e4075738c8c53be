#pragma once

#include "gpu/numbers.h"

namespace ckpt::train::gpu {

inline std::int64_t count_blocks(const SmoothedLoss& loss) { return loss.rows; }

template <typename Number, typename Block>
CKPT_DEVICE void execute(const SmoothedLoss& loss, const Block& block) {
  const Row<Number> logits(loss.logits, block.index, loss.symbols);
  const std::int64_t target = loss.targets[block.index];
  const auto find_highest = [&](Columns columns, Floats<1>& own) {
    const Pack logit = logits.load(columns);
    columns.for_each_lane([&](int lane) { own[0] = fmaxf(own[0], logit[lane]); });
  };
  const float highest = reduce_packs(block, loss.symbols, Floats<1>{{-INFINITY}}, find_highest, Larger())[0];

  enum : std::uint8_t { powers, excesses, excess_of_target };
  const Floats<3> sums = reduce_packs(block, loss.symbols, Floats<3>(), [&](Columns columns, Floats<3>& own) {
    const Pack logit = logits.load(columns);
    columns.for_each_lane([&](int lane) {
      const float excess = logit[lane] - highest;
      own[powers] += expf(excess);
      own[excesses] += excess;
      if (columns.first + lane == target) own[excess_of_target] = excess;
    });
  });

  const float log_total = logf(sums[powers]);
  const float nll = target >= 0 && target < loss.symbols ? log_total - sums[excess_of_target] : NAN;
  const float nll_of_all = loss.floor > 0 ? static_cast<float>(loss.symbols) * log_total - sums[excesses] : 0;
  const float scale = loss.scale ? *loss.scale : 1;
  const float inverse_total = 1 / sums[powers];
  for_each_pack(block, loss.symbols, [&](Columns columns) {
    Pack values = logits.load(columns);
    columns.for_each_lane([&](int lane) {
      const float share = columns.first + lane == target ? loss.floor + loss.peak : loss.floor;
      values[lane] = scale * (expf(values[lane] - highest) * inverse_total - share);
    });
    logits.store(columns, values);
    if (columns.first > 0) return;
    loss.losses[2 * block.index] = loss.peak * nll + loss.floor * nll_of_all;
    loss.losses[2 * block.index + 1] = nll;
  });
}

}  // namespace ckpt::train::gpu
