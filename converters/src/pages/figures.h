#pragma once

// Pictures as inline SVG. Each shape has a tooltip with its whole name.

#include <cstdint>

#include "ckpt/inspect.h"
#include "pages/page.h"

namespace ckpt {

struct TreemapTile {
  std::string name;
  std::uint64_t bytes = 0;
  /// Null for what is no tensor.
  std::optional<Role> role;
  /// If there are any, they sum to `bytes`.
  std::vector<TreemapTile> parts;
};

Markup treemap_figure(const std::vector<TreemapTile>& tiles);

struct CurvePoint {
  double x = 0;
  double y = 0;
  std::string name;
  bool is_marked = false;
};

/// Nothing if fewer than two points are finite.
Markup curve_figure(std::string_view x_name, std::string_view y_name, std::vector<CurvePoint> points);

struct Bar {
  std::string name;
  double value = 0;
  std::string value_text;
};

/// Negative values take another colour.
Markup bar_figure(const std::vector<Bar>& bars);

/// `cells[column][row]`, on a logarithmic scale.
Markup heat_figure(const std::vector<std::string>& rows, const std::vector<std::string>& columns,
                   const std::vector<std::vector<std::optional<double>>>& cells);

}  // namespace ckpt
