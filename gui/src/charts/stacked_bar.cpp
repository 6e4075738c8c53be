#include "charts/stacked_bar.h"

#include <QPainter>

#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

constexpr int bar_height = 30;
constexpr int legend_top = bar_height + 8;
constexpr std::size_t most_parts = 9;

std::uint64_t total_of(auto first, auto last) {
  std::uint64_t total = 0;
  for (; first != last; ++first) total += first->bytes;
  return total;
}

}  // namespace

void StackedBar::show_parts(std::vector<Part> parts) {
  parts_ = std::move(parts);
  total_ = total_of(parts_.begin(), parts_.end());
  if (parts_.size() > most_parts) {
    std::ranges::stable_sort(parts_, std::greater(), &Part::bytes);
    const auto rest = parts_.begin() + (most_parts - 1);
    *rest = {
        count_text(parts_.end() - rest) + " more", {}, total_of(rest, parts_.end()), colours::grey.darker()};
    parts_.resize(most_parts);
  }
  setFixedHeight(legend_top + static_cast<int>(parts_.size()) * line_height());
  update();
}

void StackedBar::draw(QPainter& painter) {
  double left = 0;
  for (const Part& part : parts_) {
    const QRectF box(left, 0, width() * fraction(part.bytes, total_), bar_height);
    left = box.right();
    if (part.bytes == 0) continue;
    painter.fillRect(QRectF(box.x(), 0, std::max(1.0, box.width() - 2), bar_height), part.colour);
    if (text_width(part.name) + 16 < box.width())
      draw_text(painter, box.adjusted(8, 0, 0, 0), part.name, Qt::AlignLeft, colours::text_on(part.colour));
    add_hint(box, part.name + '\n' + count_text(part.bytes, "byte"));
  }
  draw_legend(painter);
}

void StackedBar::draw_legend(QPainter& painter) {
  const int share_width = text_width("  100.0%");
  const int size_width = text_width("  1000.0 MiB");
  QRectF row(0, legend_top, width(), line_height());
  for (const Part& part : parts_) {
    painter.fillRect(QRectF(0, row.center().y() - 5, 10, 10), part.colour);
    const QRectF words = row.adjusted(18, 0, -share_width - size_width, 0);
    draw_text(painter, words, part.name);
    const QRectF beside = words.adjusted(text_width(part.name) + 10, 0, 0, 0);
    if (beside.width() > 40) draw_text(painter, beside, part.remark, Qt::AlignLeft, muted_colour());
    draw_text(painter, row.adjusted(0, 0, -share_width, 0), bytes_text(part.bytes), Qt::AlignRight);
    draw_text(painter, row, percent_text(part.bytes, total_), Qt::AlignRight, muted_colour());
    add_hint(row, QStringList{part.name, count_text(part.bytes, "byte"), part.remark}.join('\n').trimmed());
    row.translate(0, line_height());
  }
}

}  // namespace ckpt::gui
