#include <QPainter>

#include "charts/squarify.h"
#include "explore/treemap.h"
#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

/// In square pixels. It bounds the number of tiles, whatever the number of tensors.
constexpr double smallest_tile = 48;
/// Titles take room from the tiles, so only the upper levels have them.
constexpr int titled_levels = 3;

/// Neighbours round their common edge the same way.
QRect snapped(const QRectF& area) {
  return {QPoint(qRound(area.left()), qRound(area.top())),
          QPoint(qRound(area.right()) - 1, qRound(area.bottom()) - 1)};
}

double pixels_in(const QRectF& area) { return area.width() * area.height(); }

}  // namespace

const std::vector<Treemap::Tile>& Treemap::tiles() {
  if (tiles_.empty() && model_->is_shown(top_))
    place_children(top_, QRectF(0, 0, width(), height() - line_height() - 4), top_, 0);
  return tiles_;
}

void Treemap::place(NodeId id, const QRectF& area, NodeId heading, int titles) {
  Tile tile{Tile::Kind::solid,     id,     snapped(area), colour_of(id), rows().bytes_of(id),
            rows().tensors_in(id), heading};
  QRectF inner = tile.box;
  if (!tree()[id].children.empty() && pixels_in(area) >= 4 * smallest_tile) {
    const bool is_nearly_all = titles > 0 && fraction(tile.bytes, rows().bytes_of(heading)) > 0.95;
    const bool has_title =
        titles < titled_levels && !is_nearly_all && area.width() > 70 && area.height() > 4 * line_height();
    tile.kind = has_title ? Tile::Kind::titled : Tile::Kind::frame;
    if (has_title) inner.adjust(2, line_height(), -2, -2);
  }
  tiles_.push_back(tile);
  if (tile.kind == Tile::Kind::titled) place_children(id, inner, id, titles + 1);
  if (tile.kind == Tile::Kind::frame) place_children(id, inner, heading, titles);
}

void Treemap::place_children(NodeId id, const QRectF& area, NodeId heading, int titles) {
  if (area.isEmpty()) return;
  std::vector<NodeId> large;
  Tile rest{Tile::Kind::rest, id};
  for (const NodeId child : tree()[id].children) {
    const std::uint64_t bytes = rows().bytes_of(child);
    if (pixels_in(area) * fraction(bytes, rows().bytes_of(id)) >= smallest_tile) {
      large.push_back(child);
    } else if (bytes > 0) {
      if (rest.colour != colours::grey)
        rest.colour = rest.bytes == 0 || rest.colour == colour_of(child) ? colour_of(child) : colours::grey;
      rest.bytes += bytes;
      rest.tensors += rows().tensors_in(child);
    }
  }
  std::ranges::stable_sort(large, std::greater(), [&](NodeId child) { return rows().bytes_of(child); });
  std::vector<double> weights;
  weights.reserve(large.size() + 1);
  for (const NodeId child : large) weights.push_back(static_cast<double>(rows().bytes_of(child)));
  if (rest.bytes > 0) weights.push_back(static_cast<double>(rest.bytes));

  const std::vector<QRectF> boxes = squarify(weights, area);
  for (std::size_t index = 0; index < large.size(); ++index)
    place(large[index], boxes[index], heading, titles);
  if (rest.bytes == 0) return;
  rest.box = snapped(boxes.back());
  tiles_.push_back(rest);
}

QColor Treemap::colour_of(NodeId id) const {
  const Document& document = *model_->document();
  const TensorTree::Node& node = tree()[id];
  if (colouring_ == Colouring::section)
    return node.section ? colours::of_section(*node.section) : colours::grey;
  return node.dtype ? document.file->dtype_colours.at(*node.dtype) : colours::grey;
}

void Treemap::draw(QPainter& painter) {
  if (!model_->rows()) return;
  if (tiles().empty()) {
    const bool matches = model_->is_shown(top_);
    draw_text(painter, rect(),
              matches ? "These take up no bytes of their own." : "Nothing matches the filter.",
              Qt::AlignHCenter, muted_colour());
    return;
  }
  for (const Tile& tile : tiles_) draw_tile(painter, tile);
  draw_selection(painter);
  draw_legend(painter);
}

void Treemap::draw_tile(QPainter& painter, const Tile& tile) const {
  const QRect box = tile.box.adjusted(0, 0, -1, -1);
  if (tile.kind == Tile::Kind::frame || box.isEmpty()) return;
  const TensorTree::Node& node = tree()[tile.node];
  const QRect line(box.x() + 5, box.y(), box.width() - 10, line_height());
  const auto name = [&] {
    // Cut at the end, where `.weight` says least.
    return fontMetrics().elidedText(shown(tree().full_name(tile.node, tile.heading)), Qt::ElideRight,
                                    line.width() - 1);
  };
  if (tile.kind == Tile::Kind::titled) {
    const double shade = tile.heading == top_ ? 0.18 : tree()[tile.heading].parent == top_ ? 0.10 : 0.04;
    painter.fillRect(box,
                     colours::mix(palette().color(QPalette::Base), palette().color(QPalette::Text), shade));
    const QString title = name() + " · " + bytes_text(tile.bytes);
    draw_text(painter, line, text_width(title) < line.width() ? title : name());
    return;
  }
  painter.fillRect(box, tile.colour);
  const bool is_copy = model_->document()->copies.contains(node.tensor);
  const QColor ink = colours::text_on(tile.colour);
  if (is_copy || tile.kind == Tile::Kind::rest)
    painter.fillRect(
        box, QBrush(colours::mix(tile.colour, ink, 0.3), is_copy ? Qt::BDiagPattern : Qt::Dense7Pattern));

  if (line.width() < 44 || box.height() < line_height()) return;
  const QStringList lines = {
      tile.kind == Tile::Kind::rest ? count_text(tile.tensors, "small tensor") : name(),
      bytes_text(tile.bytes), is_copy ? "duplicate" : ""};
  for (int row = 0; row < lines.size() && (row + 1) * line_height() <= box.height(); ++row) {
    if (row == 0 || text_width(lines[row]) <= line.width())
      draw_text(painter, line.translated(0, row * fontMetrics().height()), lines[row], Qt::AlignLeft, ink);
  }
}

void Treemap::draw_selection(QPainter& painter) {
  // What is too small to have a tile is marked by the smallest thing that holds it.
  for (NodeId id = selected(); id != TensorTree::root && rows().bytes_of(selected()) > 0;
       id = tree()[id].parent) {
    QRect box = tile_of(id);
    if (box.isEmpty()) {
      const auto rest = std::ranges::find_if(tiles_, [&](const Tile& tile) {
        return tile.kind == Tile::Kind::rest && tile.node == tree()[id].parent;
      });
      if (rest == tiles_.end() || id == top_) continue;
      box = rest->box;
    }
    painter.setPen(QPen(palette().color(QPalette::Text), 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
    painter.drawRect(box.adjusted(1, 1, -2, -2));
    painter.setPen(palette().color(QPalette::Base));
    if (box.width() > 8 && box.height() > 8) painter.drawRect(box.adjusted(2, 2, -4, -4));
    return;
  }
}

void Treemap::draw_legend(QPainter& painter) const {
  const Document& document = *model_->document();
  std::vector<std::pair<QString, QColor>> entries;
  if (colouring_ == Colouring::dtype) {
    for (const auto& [dtype, colour] : document.file->dtype_colours)
      entries.emplace_back(shown(dtype), colour);
  } else {
    for (const SectionSize& section : document.inspection.sections)
      entries.emplace_back(shown(section.name), colours::of_section(entries.size()));
  }
  entries.emplace_back("overhead, or mixed", colours::grey);

  QRect room(0, height() - line_height(), width(), line_height());
  for (const auto& [name, colour] : entries) {
    if (room.width() < text_width(name) + 30) {
      draw_text(painter, room, "…", Qt::AlignLeft, muted_colour());
      return;
    }
    painter.fillRect(room.x(), room.center().y() - 4, 10, 10, colour);
    draw_text(painter, room.adjusted(15, 0, 0, 0), name, Qt::AlignLeft, muted_colour());
    room.setLeft(room.left() + text_width(name) + 30);
  }
}

QString Treemap::hint_at(const QPointF& point) const {
  const Tile* tile = tile_at(point.toPoint());
  if (!tile) return {};
  const TensorTree::Node& node = tree()[tile->node];
  QString content = count_text(tile->tensors, tile->kind == Tile::Kind::rest ? "small tensor" : "tensor");
  if (node.tensor) content = shown(*node.dtype + ' ' + node.tensor->type->shape_text);
  return (shown(tree().full_name(tile->node)) + '\n' + bytes_text(tile->bytes) + ", " + content).trimmed();
}

}  // namespace ckpt::gui
