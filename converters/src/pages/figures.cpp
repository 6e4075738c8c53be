#include "pages/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ckpt/text.h"
#include "ckpt/treemap.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr double figure_width = 1000;
constexpr double row_height = 18;
constexpr double name_width = 300;

// Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
constexpr std::string_view blue = "#56b4e9";
constexpr std::string_view orange = "#e69f00";
constexpr std::string_view vermilion = "#d55e00";
constexpr std::string_view grey = "#b4b9c0";

std::string_view colour_of(std::optional<Role> role) {
  constexpr std::array<std::string_view, 4> by_role = {blue, orange, "#3fc39f", "#cc79a7"};
  return role ? by_role.at(static_cast<std::size_t>(*role)) : grey;
}

/// Keeps the end, where the names of layers and of saves differ.
std::string fitted(std::string_view name, double width) {
  constexpr double letter_width = 7;
  const auto room = static_cast<std::size_t>(std::max(0.0, width / letter_width));
  if (name.size() <= room) return std::string(name);
  if (room < 5) return "";
  std::size_t start = name.size() - room + 1;
  while (start < name.size() && (name[start] & 0xC0) == 0x80) ++start;
  return "…" + std::string(name.substr(start));
}

class Drawing {
 public:
  void box(const Rectangle& area, std::string_view attributes, std::string_view tooltip) {
    svg_ += fmt::format(
                R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" {}><title>{}</title></rect>)",
                area.x, area.y, area.width, area.height, attributes, escaped(tooltip)) +
            '\n';
  }

  void tile(const Rectangle& area, std::string_view colour, std::string_view tooltip) {
    box(area, fmt::format(R"(class="tile" fill="{}")", colour), tooltip);
  }

  /// `y` is the top of its row.
  void text(double x, double y, std::string_view words, std::string_view style = "",
            std::string_view anchor = "start") {
    if (words.empty()) return;
    svg_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" class="{}" text-anchor="{}">{}</text>)", x, y + 13,
                        style, anchor, escaped(words)) +
            '\n';
  }

  void add(std::string_view svg) { svg_.append(svg) += '\n'; }

  Markup finish(double height) const {
    return {
        fmt::format("<svg role=\"img\" viewBox=\"0 0 {} {:.0f}\">\n{}</svg>\n", figure_width, height, svg_)};
  }

 private:
  std::string svg_;
};

void draw_tiles(Drawing& drawing, const std::vector<TreemapTile>& tiles, const Rectangle& area,
                const std::string& above);

void draw_tile(Drawing& drawing, const TreemapTile& tile, const Rectangle& box, const std::string& above) {
  const std::string name = above + tile.name;
  const std::string size = format_bytes(tile.bytes);
  const bool has_room = box.width > 50 && box.height > 2.5 * row_height;
  // A group of groups has a title above them. A group of plain colours has its name over them.
  if (std::ranges::any_of(tile.parts, [](const TreemapTile& part) { return !part.name.empty(); }) &&
      has_room) {
    drawing.box(box, R"(class="frame")", name + ": " + size);
    constexpr double room_for_size = 200;
    drawing.text(box.x + 5, box.y + 2,
                 fitted(box.width > room_for_size ? tile.name + ": " + size : tile.name, box.width - 10));
    return draw_tiles(drawing, tile.parts,
                      {box.x + 3, box.y + row_height + 2, box.width - 6, box.height - row_height - 5},
                      name + " / ");
  }
  if (tile.parts.empty()) {
    drawing.tile(box, colour_of(tile.role), name + ": " + size);
  } else if (tile.parts.front().name.empty()) {
    double y = box.y;
    for (const TreemapTile& part : tile.parts) {
      const double height = box.height * static_cast<double>(part.bytes) / static_cast<double>(tile.bytes);
      if (height > 0.05)
        drawing.box({box.x + 1, y, std::max(box.width - 2, 0.5), height},
                    fmt::format(R"(fill="{}")", colour_of(part.role)), name + ": " + size);
      y += height;
    }
    drawing.box(box, R"(class="tile" fill="none" stroke-width="2")", "");
  } else {
    return draw_tiles(drawing, tile.parts, box, name + " / ");
  }
  if (box.height > row_height)
    drawing.text(box.x + 4, box.y + 1, fitted(tile.name, box.width - 8), "on-tile");
  if (box.height > 2 * row_height && box.width > 70)
    drawing.text(box.x + 4, box.y + row_height - 2, size, "on-tile");
}

void draw_tiles(Drawing& drawing, const std::vector<TreemapTile>& tiles, const Rectangle& area,
                const std::string& above) {
  std::vector<const TreemapTile*> sorted;
  double total = 0;
  for (const TreemapTile& tile : tiles) {
    if (tile.bytes > 0) sorted.push_back(&tile);
    total += static_cast<double>(tile.bytes);
  }
  std::ranges::stable_sort(sorted, std::greater(), &TreemapTile::bytes);
  // Those too small to see share one tile, which bounds the size of the page.
  constexpr double least_area = 30;
  TreemapTile rest;
  std::size_t count = 0;
  while (sorted.size() > 1 &&
         static_cast<double>(sorted.back()->bytes) / total * area.width * area.height < least_area) {
    rest.bytes += sorted.back()->bytes;
    rest.role = count++ == 0 || rest.role == sorted.back()->role ? sorted.back()->role : std::nullopt;
    sorted.pop_back();
  }
  rest.name = format_count(count, "small part");
  if (count > 0) sorted.push_back(&rest);
  std::vector<double> weights;
  weights.reserve(sorted.size());
  for (const TreemapTile* tile : sorted) weights.push_back(static_cast<double>(tile->bytes));
  for (std::size_t index = 0; const Rectangle& box : squarify(weights, area))
    draw_tile(drawing, *sorted[index++], box, above);
}

/// From dark blue at 0 to yellow at 1, growing steadily lighter.
std::string ramp(double position) {
  const auto channel = [&](double from, double to) { return std::lround(from + (to - from) * position); };
  return fmt::format("rgb({},{},{})", channel(0x12, 0xfd), channel(0x35, 0xe7), channel(0x78, 0x37));
}

/// Where `value` lies between the two, from 0 to 1.
double share_between(double value, double low, double high) {
  return high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
}

}  // namespace

Markup treemap_figure(const std::vector<TreemapTile>& tiles) {
  constexpr double height = 460;
  Drawing drawing;
  draw_tiles(drawing, tiles, {0, 0, figure_width, height}, "");
  double x = 2;
  for (const std::optional<Role> role :
       std::array<std::optional<Role>, 5>{Role::weights, Role::optimizer, Role::ema, Role::other, {}}) {
    const std::string_view name = role ? name_of(*role) : "the rest";
    drawing.tile({x, height + 9, 12, 12}, colour_of(role), name);
    drawing.text(x + 17, height + 6, name, "muted");
    x += 100;
  }
  return drawing.finish(height + 26);
}

Markup curve_figure(std::string_view x_name, std::string_view y_name, std::vector<CurvePoint> points) {
  std::erase_if(points, [](const CurvePoint& point) { return !std::isfinite(point.y); });
  if (points.size() < 2) return {};
  const Rectangle plot{80, 30, figure_width - 110, 140};
  const auto [left, right] = std::ranges::minmax(points, {}, &CurvePoint::x);
  const auto [bottom, top] = std::ranges::minmax(points, {}, &CurvePoint::y);
  Drawing drawing;
  drawing.text(0, 0, y_name);
  for (const double share : {0.0, 0.5, 1.0}) {
    const double y = plot.y + plot.height * (1 - share);
    drawing.add(fmt::format(R"(<path class="rule" d="M{} {}h{}"/>)", plot.x, y, plot.width));
    drawing.text(plot.x - 10, y - 9, number_text(std::lerp(bottom.y, top.y, share)), "muted", "end");
  }
  const double below = plot.y + plot.height + 8;
  drawing.text(plot.x, below, fmt::format("{:.0f}", left.x), "muted", "middle");
  drawing.text(plot.x + plot.width / 2, below, x_name, "muted", "middle");
  drawing.text(plot.x + plot.width, below, fmt::format("{:.0f}", right.x), "muted", "middle");
  std::string line;
  std::string dots;
  for (const CurvePoint& point : points) {
    const double x = plot.x + plot.width * share_between(point.x, left.x, right.x);
    const double y = plot.y + plot.height * (1 - share_between(point.y, bottom.y, top.y));
    line += fmt::format("{:.1f},{:.1f} ", x, y);
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"><title>{}: {}</title></circle>)",
                        x, y, point.is_marked ? 6 : 3.5, point.is_marked ? vermilion : blue,
                        escaped(point.name), number_text(point.y));
  }
  drawing.add(
      fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>{})", line, blue, dots));
  return drawing.finish(below + row_height);
}

Markup bar_figure(const std::vector<Bar>& bars) {
  double largest = 0;
  for (const Bar& bar : bars) largest = std::max(largest, std::isfinite(bar.value) ? std::abs(bar.value) : 0);
  Drawing drawing;
  double y = 0;
  for (const Bar& bar : bars) {
    const bool is_finite = std::isfinite(bar.value);
    const double share = !is_finite ? 1 : largest > 0 ? std::abs(bar.value) / largest : 0;
    const Rectangle box{name_width + 10, y + 2, std::max(1.0, share * (figure_width - name_width - 110)),
                        row_height - 3};
    drawing.text(name_width, y, fitted(bar.name, name_width), "", "end");
    drawing.tile(box, !is_finite ? vermilion : bar.value < 0 ? orange : blue, bar.name);
    drawing.text(box.x + box.width + 6, y, bar.value_text, "muted");
    y += row_height;
  }
  return bars.empty() ? Markup() : drawing.finish(y);
}

Markup heat_figure(const std::vector<std::string>& rows, const std::vector<std::string>& columns,
                   const std::vector<std::vector<std::optional<double>>>& cells) {
  double low = std::numeric_limits<double>::max();
  double high = 0;
  for (const auto& column : cells) {
    for (const std::optional<double> cell : column) {
      if (!cell || !std::isfinite(*cell) || *cell <= 0) continue;
      low = std::min(low, *cell);
      high = std::max(high, *cell);
    }
  }
  const double left = name_width + 10;
  const double width = (figure_width - left) / static_cast<double>(columns.size());
  const auto label_every = static_cast<std::size_t>(std::ceil(60 / width));
  Drawing drawing;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const double x = left + width * static_cast<double>(column);
    if (column % label_every == 0)
      drawing.text(x + width / 2, 0, fitted(columns[column], std::max(width, 60.0)), "muted", "middle");
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const double y = row_height * static_cast<double>(row + 1);
      if (column == 0) drawing.text(name_width, y, fitted(rows[row], name_width), "", "end");
      const std::optional<double> cell = cells[column][row];
      if (!cell) continue;
      const std::string colour = !std::isfinite(*cell) ? std::string(vermilion)
                                 : *cell == 0
                                     ? std::string(grey)
                                     : ramp(share_between(std::log(*cell), std::log(low), std::log(high)));
      drawing.tile({x, y, width, row_height}, colour, columns[column] + ": " + number_text(cell));
    }
  }
  const double below = row_height * static_cast<double>(rows.size() + 1) + 6;
  const std::array<std::pair<std::string, std::string>, 4> legend = {
      {{ramp(0), number_text(std::min(low, high))},
       {ramp(1), number_text(high)},
       {std::string(grey), "frozen"},
       {std::string(vermilion), "not finite"}}};
  for (double x = left; const auto& [colour, meaning] : legend) {
    drawing.tile({x, below + 3, 12, 12}, colour, meaning);
    drawing.text(x + 17, below, meaning, "muted");
    x += 110;
  }
  return drawing.finish(below + row_height);
}

}  // namespace ckpt
