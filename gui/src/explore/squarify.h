#pragma once

#include <QRectF>
#include <span>
#include <vector>

namespace ckpt::gui {

/// Divides `area` into a rectangle for each weight, of proportional size and as square as Bruls, Huizing and
/// van Wijk's method makes them. Weights must be positive, and should descend.
std::vector<QRectF> squarify(std::span<const double> weights, QRectF area);

}  // namespace ckpt::gui
