#include "fit/patch_grid.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "fit/reshape.h"
#include "model/views.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// 0 if `patches` is no square.
std::int64_t side_of_grid(std::int64_t patches) {
  const std::int64_t side = patches > 0 ? std::llround(std::sqrt(patches)) : 0;
  return side * side == patches ? side : 0;
}

/// As [position, channel].
Tensor as_table(const Tensor& tensor) {
  return make_tensor(tensor.dtype, {tensor.shape.end()[-2], tensor.shape.back()}, values_of(tensor));
}

Tensor grid_in(const Tensor& table, std::int64_t first) {
  const std::int64_t side = side_of_grid(table.shape[0] - first);
  return make_tensor(table.dtype, {side, side, table.shape[1]},
                     values_of(narrowed(table, 0, first, side * side)));
}

}  // namespace

bool is_patch_grid(std::string_view name, const Weights& weights) {
  return (contains(name, "pos_embed") || contains(name, "position_embedding")) &&
         std::ranges::any_of(weights, [&](const NamedTensor* named) {
           const std::size_t end = std::min(named->name.find("patch_embed"), named->name.find("conv_proj."));
           return end != std::string::npos && name.starts_with(named->name.substr(0, end));
         });
}

std::optional<std::int64_t> class_positions(const Shape& from, const Shape& to) {
  const auto is_table = [](const Shape& shape) {
    return (shape.size() == 2 || (shape.size() == 3 && shape[0] == 1)) && shape.back() > 0;
  };
  constexpr std::int64_t most = 8;
  for (std::int64_t count = 0; count <= most && is_table(from) && is_table(to); ++count)
    if (side_of_grid(from.end()[-2] - count) > 0 && side_of_grid(to.end()[-2] - count) > 0) return count;
  return std::nullopt;
}

Tensor overlaid_grid(const Tensor& base, const Tensor& top) {
  const std::int64_t first = *class_positions(top.shape, base.shape);
  const Tensor below = as_table(base);
  const Tensor above = as_table(top);
  Tensor table = make_tensor(base.dtype, {below.shape[0] - first, below.shape[1]},
                             values_of(overlaid(grid_in(below, first), grid_in(above, first))));
  if (first > 0) table = *joined_along(std::array{overlaid(narrowed(below, 0, 0, first), above), table}, 0);
  return make_tensor(base.dtype, base.shape, values_of(table));
}

}  // namespace ckpt
