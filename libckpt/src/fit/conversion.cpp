#include "fit/conversion.h"

#include <fmt/format.h>

#include <cmath>

#include "diff/comparison.h"
#include "kernels/numbers.h"
#include "surgery/computed.h"

namespace ckpt {

Tensor Conversions::convert(const std::string& name, const Tensor& values, DType dtype) {
  if (values.dtype == dtype) return values;
  if (!can_decode(values.dtype) || !can_decode(dtype) || (is_floating(dtype) && !can_encode(dtype))) {
    throw Error(fmt::format("{} is {} here and {} in the target, which no cast bridges", name,
                            name_of(values.dtype), name_of(dtype)),
                Hint{"fit it to a model of plain numbers"});
  }
  const bool is_cast = is_floating(values.dtype) && is_floating(dtype);
  all_.push_back({name, values, is_cast ? cast(values, dtype) : computed({values}, dtype)});
  return all_.back().after;
}

std::optional<CastOutcome> Conversions::measure(Progress& progress) const {
  std::optional<CastOutcome> outcome;
  std::vector<TensorPair> pairs;
  std::vector<const Conversion*> lossy;
  for (const Conversion& conversion : all_) {
    const auto& [name, before, after] = conversion;
    if (is_floating(after.dtype) && !outcome) outcome = {.dtype = after.dtype};
    if (is_floating(after.dtype)) ++outcome->tensors;
    if (is_floating(before.dtype) && is_floating(after.dtype) && size_of(after.dtype) > size_of(before.dtype))
      continue;
    pairs.push_back({&before, &after, true});
    lossy.push_back(&conversion);
  }
  const std::vector<Comparison> comparisons = compare(pairs, std::nullopt, progress);
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    if (comparisons[index].equal == true) continue;
    const auto& [name, before, after] = *lossy[index];
    const double error =
        comparisons[index].products ? movement_of(*comparisons[index].products).max_abs : HUGE_VAL;
    if (!std::isfinite(error) || !is_floating(after.dtype)) {
      throw Error(fmt::format("{} has values that the target's {} cannot hold", name, name_of(after.dtype)),
                  Hint{fmt::format("save the target in {}", name_of(before.dtype))});
    }
    if (error > outcome->max_error) outcome = {after.dtype, outcome->tensors, error, name};
  }
  return outcome;
}

}  // namespace ckpt
