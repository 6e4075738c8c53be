#include "charts/waterfall.h"

#include <QPainter>

#include "ckpt/diff.h"
#include "ckpt/text.h"
#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

QString amount_of(const Waterfall::Step& step) {
  return step.is_total ? bytes_text(step.to)
                       : shown(format_signed_bytes(step.to - step.from)).replace('-', "−");
}

QColor colour_of(const Waterfall::Step& step) {
  return step.is_total ? colours::grey : step.to > step.from ? colours::vermilion : colours::blue;
}

struct Axis {
  std::int64_t low;
  std::int64_t high;
};

/// From zero, unless the causes would then be slivers.
Axis axis_of(const std::vector<Waterfall::Step>& steps) {
  const auto [lowest, highest] = std::ranges::minmax_element(steps, {}, &Waterfall::Step::to);
  const std::int64_t span = highest->to - lowest->to;
  if (span > 0 && span < highest->to / 20) return {lowest->to - span, highest->to};
  return {std::min<std::int64_t>(0, lowest->to), std::max<std::int64_t>(1, highest->to)};
}

/// The two slashes that say that a bar is not shown at its full length.
void draw_break(QPainter& painter, const QRect& box, const QBrush& background) {
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(background, 3));
  for (const int shift : {0, 8})
    painter.drawLine(QLine(box.bottomLeft(), box.topRight()).translated(shift, 0));
  painter.restore();
}

}  // namespace

void Waterfall::show_change(const Total& first, const std::vector<Share>& causes, const Total& last) {
  const auto total = [](const Total& side) {
    return Step{side.name, count_text(side.bytes, "byte"), 0, static_cast<std::int64_t>(side.bytes), true};
  };
  steps_ = {total(first)};
  for (const auto& [code, bytes] : causes) {
    const std::int64_t level = steps_.back().to;
    steps_.push_back({shown(code), shown(describe_code(code)), level, level + bytes});
  }
  steps_.push_back(total(last));
  setMinimumHeight(static_cast<int>(steps_.size()) * line_height());
  update();
}

void Waterfall::clear() {
  steps_.clear();
  update();
}

void Waterfall::draw(QPainter& painter) {
  if (steps_.empty()) return;
  const int row_height = std::min(height() / static_cast<int>(steps_.size()), 3 * line_height());
  const bool has_remarks = row_height >= 2 * fontMetrics().height() + 4;
  const Axis axis = axis_of(steps_);
  int label_width = 0;
  for (const Step& step : steps_) {
    label_width =
        std::max({label_width, text_width(step.name) * 6 / 5, has_remarks ? text_width(step.remark) : 0});
  }
  label_width = std::min(label_width, width() * 2 / 5);
  const int left = label_width + 12;
  const int room = width() - left - text_width("+1000.0 MiB") * 6 / 5 - 6;
  const auto x_of = [&](std::int64_t bytes) {
    return left + qRound(room * fraction(std::max(bytes, axis.low) - axis.low, axis.high - axis.low));
  };

  const int inset = std::max(2, row_height / 5);
  QRect row(0, 0, width(), row_height);
  for (const Step& step : steps_) {
    const int start = x_of(std::min(step.from, step.to));
    const int length = std::max(2, x_of(std::max(step.from, step.to)) - start);
    if (&step != &steps_.back())
      painter.fillRect(x_of(step.to), row.y() + inset, 1, 2 * (row_height - inset), muted_colour());
    painter.fillRect(start, row.y() + inset, length, row_height - 2 * inset, colour_of(step));
    if (step.is_total && axis.low > 0)
      draw_break(painter, QRect(left + 14, row.y(), 10, row_height), palette().base());

    const int label_height = fontMetrics().height();
    const QRectF name(0, row.y() + (row_height - label_height * (has_remarks ? 2 : 1)) / 2.0, label_width,
                      label_height);
    if (has_remarks)
      draw_text(painter, name.translated(0, label_height),
                fontMetrics().elidedText(step.remark, Qt::ElideRight, label_width - 1), Qt::AlignLeft,
                muted_colour());
    painter.setFont(scaled(font(), 1, QFont::DemiBold));
    draw_text(painter, name, step.name);
    draw_text(painter, row, amount_of(step), Qt::AlignRight);
    painter.setFont(font());
    const QString exact =
        step.is_total ? QString() : '\n' + count_text(std::abs(step.to - step.from), "byte");
    add_hint(row, step.name + '\n' + step.remark + exact);
    row.translate(0, row_height);
  }
}

}  // namespace ckpt::gui
