#pragma once

#include <span>
#include <vector>

namespace ckpt {

struct Rectangle {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

/// Divides `area` into a rectangle for each weight, of proportional size and as square as Bruls, Huizing and
/// van Wijk's method makes them. Weights must be positive, and should descend.
std::vector<Rectangle> squarify(std::span<const double> weights, Rectangle area);

}  // namespace ckpt
