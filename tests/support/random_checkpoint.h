#pragma once

#include <array>
#include <random>

#include "support/testing.h"

namespace ckpt::testing {

/// A checkpoint with all that makes accounting hard: ties, copies, slices, transposes, repeats, mixed dtypes,
/// and bytes shared between the weights and the training state. Seeds share their names, so any two compare.
inline Value random_checkpoint(unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); };
  std::vector<Tensor> made;
  const auto fresh = [&] {
    constexpr std::array dtypes = {DType::float32, DType::float32, DType::float16, DType::bfloat16,
                                   DType::float64};
    const Tensor values = cast(ramp({2 + below(3), 4 + 2 * below(2)}, static_cast<float>(below(3))),
                               dtypes[below(dtypes.size())]);
    return make_tensor(values.dtype, values.shape, make_storage(bytes_of(values)));
  };
  const auto next = [&]() -> Tensor {
    if (made.empty()) return made.emplace_back(fresh());
    Tensor other = made[below(std::ssize(made))];
    switch (below(10)) {
      case 0: return other;
      case 1: return make_tensor(other.dtype, other.shape, make_storage(bytes_of(other)));
      case 2: return rows_of(other, below(2), 1);
      case 3: return transposed(other);
      case 4: return rows_of(fresh(), 1, 1);
      case 5: return transposed(rows_of(transposed(fresh()), 1, 2));
      case 6: other.strides[0] = 0; return other;
      case 7: return tensor_of<std::int64_t>(DType::int64, {2049, below(5)});
      default: return made.emplace_back(fresh());
    }
  };
  Dict model;
  Dict ema;
  Dict state;
  for (int index = 0; index < 12; ++index) {
    const std::string name = "layers." + std::to_string(index) + ".weight";
    if (index == 0 || below(6) > 0) model.set(name, next());
    if (below(4) == 0) ema.set(name, next());
    if (below(3) == 0) state.entries.emplace_back(index, Dict{{"exp_avg", next()}, {"step", 7}});
  }
  return Dict{{"model", make_ordered_dict(model)},
              {"ema", ema},
              {"optimizer", Dict{{"state", state}, {"param_groups", make_list()}}},
              {"extra", make_tuple({next(), 0.5, "text", ramp({0, 3})})},
              {"args", make_namespace({{"seed", seed}})}};
}

}  // namespace ckpt::testing
