#include "ckpt/treemap.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace ckpt {
namespace {

/// The first weights, as many as make the squarest strip along a side. `side_squared` is in units of weight.
std::span<const double> best_strip(std::span<const double> weights, double side_squared) {
  double best = std::numeric_limits<double>::infinity();
  double sum = 0;
  double smallest = weights.front();
  double largest = weights.front();
  for (std::size_t count = 0; count < weights.size(); ++count) {
    sum += weights[count];
    smallest = std::min(smallest, weights[count]);
    largest = std::max(largest, weights[count]);
    const double thickness_squared = sum * sum / side_squared;
    const double worst = std::max(largest / thickness_squared, thickness_squared / smallest);
    if (worst > best) return weights.first(count);
    best = worst;
  }
  return weights;
}

}  // namespace

std::vector<Rectangle> squarify(std::span<const double> weights, Rectangle area) {
  std::vector<Rectangle> boxes;
  double remaining = std::reduce(weights.begin(), weights.end());
  while (!weights.empty()) {
    const bool is_wide = area.width >= area.height;
    const double side = is_wide ? area.height : area.width;
    const double length = is_wide ? area.width : area.height;
    const auto strip = best_strip(weights, remaining * side / length);
    const double sum = std::reduce(strip.begin(), strip.end());
    const double thickness = length * sum / std::max(remaining, sum);
    double along = 0;
    for (const double weight : strip) {
      const double extent = side * weight / sum;
      boxes.push_back(is_wide ? Rectangle{area.x, area.y + along, thickness, extent}
                              : Rectangle{area.x + along, area.y, extent, thickness});
      along += extent;
    }
    (is_wide ? area.x : area.y) += thickness;
    (is_wide ? area.width : area.height) -= thickness;
    remaining -= sum;
    weights = weights.subspan(strip.size());
  }
  return boxes;
}

}  // namespace ckpt
