#include "runs/run_treemap.h"

#include <QMouseEvent>
#include <QPainter>
#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "charts/squarify.h"
#include "converters/run_text.h"
#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

constexpr std::array role_colours = {colours::blue, colours::orange, colours::green, colours::grey};

/// A box for each size, in their order. That of a size 0 is empty.
std::vector<QRectF> boxes_for(const std::vector<std::uint64_t>& sizes, const QRectF& area) {
  std::vector<std::size_t> largest_first(sizes.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::erase_if(largest_first, [&](std::size_t index) { return sizes[index] == 0 || area.isEmpty(); });
  std::ranges::stable_sort(largest_first, std::greater(), [&](std::size_t index) { return sizes[index]; });
  std::vector<double> weights;
  weights.reserve(largest_first.size());
  for (const std::size_t index : largest_first) weights.push_back(static_cast<double>(sizes[index]));
  std::vector<QRectF> boxes(sizes.size());
  for (std::size_t rank = 0; const QRectF& box : squarify(weights, area)) boxes[largest_first[rank++]] = box;
  return boxes;
}

}  // namespace

RunTreemap::RunTreemap() : Chart("Where the disk went") { setMinimumSize(320, 180); }

void RunTreemap::show_usage(std::shared_ptr<const DiskUsage> usage) {
  usage_ = std::move(usage);
  tiles_.clear();
  update();
}

void RunTreemap::mark_run(std::size_t run) {
  marked_ = run;
  update();
}

QRectF RunTreemap::tile_of(const std::filesystem::path& checkpoint) const {
  const auto tile = std::ranges::find_if(
      tiles_, [&](const Tile& each) { return each.checkpoint && each.checkpoint->path == checkpoint; });
  return tile == tiles_.end() ? QRectF() : tile->box;
}

void RunTreemap::draw(QPainter& painter) {
  tiles_.clear();
  if (!usage_) return;
  std::vector<std::uint64_t> sizes;
  sizes.reserve(usage_->runs.size() + 1);
  for (const Run& run : usage_->runs) sizes.push_back(run.bytes);
  sizes.push_back(usage_->other_bytes);
  const std::vector<QRectF> boxes = boxes_for(sizes, QRectF(0, 0, width(), height() - line_height() - 4));
  for (std::size_t index = 0; index < usage_->runs.size(); ++index) draw_run(painter, index, boxes[index]);
  const QRectF other = boxes.back();
  painter.fillRect(other, colours::grey);
  if (other.height() > line_height() && other.width() > 50)
    draw_text(painter, QRectF(other.x() + 4, other.y(), other.width() - 8, line_height()), "other files",
              Qt::AlignLeft, colours::text_on(colours::grey));
  add_hint(other, "Other files\n" + bytes_text(usage_->other_bytes));
  draw_legend(painter);
}

void RunTreemap::draw_run(QPainter& painter, std::size_t index, const QRectF& box) {
  if (box.isEmpty()) return;
  const Run& run = usage_->runs[index];
  const QColor frame = palette().color(index == marked_ ? QPalette::Highlight : QPalette::Mid);
  const QString name = shown(run.path.string());
  painter.fillRect(box.adjusted(1, 1, -1, -1), frame);
  tiles_.push_back({box, index, nullptr});
  add_hint(box, name + '\n' + bytes_text(run.bytes));
  const int title = box.height() > 3 * line_height() && box.width() > 60 ? line_height() : 3;
  if (title > 3) {
    const QString caption =
        fontMetrics().elidedText(box.width() > 200 ? name + ": " + bytes_text(run.bytes) : name,
                                 Qt::ElideLeft, static_cast<int>(box.width()) - 12);
    draw_text(painter, QRectF(box.x() + 5, box.y() + 1, box.width() - 10, title), caption, Qt::AlignLeft,
              colours::text_on(frame));
  }
  std::vector<std::uint64_t> sizes;
  sizes.reserve(run.checkpoints.size());
  for (const RunCheckpoint& checkpoint : run.checkpoints) sizes.push_back(checkpoint.bytes);
  const std::vector<QRectF> boxes = boxes_for(sizes, box.adjusted(3, title, -3, -3));
  for (std::size_t position = 0; position < boxes.size(); ++position) {
    if (boxes[position].isEmpty()) continue;
    tiles_.push_back({boxes[position], index, &run.checkpoints[position]});
    draw_checkpoint(painter, run, run.checkpoints[position], boxes[position]);
  }
}

void RunTreemap::draw_checkpoint(QPainter& painter, const Run& run, const RunCheckpoint& checkpoint,
                                 const QRectF& box) {
  const bool is_whole = checkpoint.condition == Condition::whole;
  double top = box.y();
  for (std::size_t role = 0; role < role_colours.size(); ++role) {
    const double band = box.height() * fraction(checkpoint.by_role[role], checkpoint.bytes);
    painter.fillRect(QRectF(box.x(), top, box.width(), band),
                     is_whole ? role_colours[role] : colours::vermilion);
    top += band;
  }
  painter.setBrush(Qt::NoBrush);
  painter.setPen(palette().color(QPalette::Base));
  if (box.width() > 4 && box.height() > 4) painter.drawRect(box);
  const QString name = shown(name_in(run, checkpoint));
  // Saves differ in the ends of their names.
  const QString star = checkpoint.is_best ? "★ " : "";
  const int room = static_cast<int>(box.width()) - 8 - text_width(star);
  if (box.height() > line_height() && box.width() > 44)
    draw_text(painter, QRectF(box.x() + 4, box.y() + 1, box.width() - 8, line_height()),
              star + fontMetrics().elidedText(name, Qt::ElideLeft, room), Qt::AlignLeft, Qt::white);
  add_hint(
      box,
      (name + '\n' + bytes_text(checkpoint.bytes) + '\n' + shown(remarks_on(run, checkpoint))).trimmed());
}

void RunTreemap::draw_legend(QPainter& painter) const {
  QRectF row(0, height() - line_height(), width(), line_height());
  const auto add = [&](const QColor& colour, const QString& meaning) {
    painter.fillRect(QRectF(row.x(), row.center().y() - 5, 10, 10), colour);
    draw_text(painter, row.adjusted(15, 0, 0, 0), meaning, Qt::AlignLeft, muted_colour());
    row.adjust(text_width(meaning) + 28, 0, 0, 0);
  };
  for (std::size_t role = 0; role < role_colours.size(); ++role)
    add(role_colours[role], shown(name_of(static_cast<Role>(role))));
  add(colours::vermilion, "not whole");
  draw_text(painter, row, "★ best", Qt::AlignLeft, muted_colour());
}

const RunTreemap::Tile* RunTreemap::tile_at(const QPointF& point) const {
  for (const Tile& tile : tiles_ | std::views::reverse) {
    if (tile.box.contains(point)) return &tile;
  }
  return nullptr;
}

void RunTreemap::mousePressEvent(QMouseEvent* event) {
  if (const Tile* tile = tile_at(event->position())) emit run_chosen(static_cast<int>(tile->run));
}

void RunTreemap::mouseDoubleClickEvent(QMouseEvent* event) {
  if (const Tile* tile = tile_at(event->position()); tile && tile->checkpoint)
    emit checkpoint_opened(tile->checkpoint->path);
}

}  // namespace ckpt::gui
