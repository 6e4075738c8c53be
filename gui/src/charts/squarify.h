#pragma once

#include <QRectF>

#include "ckpt/treemap.h"

namespace ckpt::gui {

/// ckpt::squarify, in Qt's rectangles.
inline std::vector<QRectF> squarify(std::span<const double> weights, const QRectF& area) {
  std::vector<QRectF> boxes;
  boxes.reserve(weights.size());
  for (const Rectangle& box : ckpt::squarify(weights, {area.x(), area.y(), area.width(), area.height()}))
    boxes.emplace_back(box.x, box.y, box.width, box.height);
  return boxes;
}

}  // namespace ckpt::gui
