#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ckpt/text.h"
#include "converters/pages.h"
#include "converters/run_text.h"
#include "pages/figures.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::string step_text(const RunCheckpoint& checkpoint) {
  return checkpoint.step ? std::to_string(*checkpoint.step) : "";
}

std::string metric_text(const RunCheckpoint& checkpoint) {
  return checkpoint.metric ? number_text(checkpoint.metric->value) : "";
}

std::string metric_name(const Run& run) { return run.metric.empty() ? "metric" : run.metric; }

TreemapTile tile_of(const Run& run) {
  TreemapTile whole{run.path.string(), run.bytes};
  for (const RunCheckpoint& checkpoint : run.checkpoints) {
    TreemapTile& tile = whole.parts.emplace_back(TreemapTile{name_in(run, checkpoint), checkpoint.bytes});
    for (const Role role : {Role::weights, Role::optimizer, Role::ema})
      tile.parts.push_back({"", checkpoint.bytes_of(role), role});
    tile.parts.push_back({"", checkpoint.bytes_of(Role::other)});
  }
  return whole;
}

Markup metric_curve(const Run& run) {
  const ScoreCurve curve = score_curve(run);
  std::vector<CurvePoint> points;
  points.reserve(curve.points.size());
  for (const auto& [x, checkpoint] : curve.points)
    points.push_back({x, checkpoint->metric->value, name_in(run, *checkpoint), checkpoint->is_best});
  return curve_figure(curve.x_name, describe_metric(run), std::move(points));
}

/// Of very many modules, those that moved furthest, in their own order.
std::vector<std::size_t> modules_to_show(const Timeline& timeline) {
  constexpr std::size_t most_cells = 20'000;
  std::vector<double> furthest(timeline.modules.size());
  for (const TimelinePoint& point : timeline.points) {
    for (std::size_t module = 0; module < furthest.size(); ++module)
      furthest[module] = std::max(furthest[module], point.movement[module].value_or(0));
  }
  std::vector<std::size_t> shown(furthest.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(), [&](std::size_t module) { return furthest[module]; });
  shown.resize(std::min(shown.size(), std::clamp<std::size_t>(most_cells / timeline.points.size(), 10, 200)));
  std::ranges::sort(shown);
  return shown;
}

void add_movement(Page& page, const Timeline& timeline) {
  const std::vector<std::size_t> shown = modules_to_show(timeline);
  std::vector<std::string> rows;
  rows.reserve(shown.size());
  for (const std::size_t module : shown) rows.push_back(timeline.modules[module]);
  std::vector<std::string> columns;
  std::vector<std::vector<std::optional<double>>> cells;
  for (const TimelinePoint& point : std::span(timeline.points).subspan(1)) {
    columns.push_back(point.checkpoint.step ? step_text(point.checkpoint)
                                            : name_in(timeline.run, point.checkpoint));
    auto& column = cells.emplace_back();
    for (const std::size_t module : shown) column.push_back(point.movement[module]);
  }
  page.add_heading("How far each module moved since the save before, as relative L2");
  if (shown.size() < timeline.modules.size())
    page.add_paragraph(fmt::format("The {} that moved furthest, of {}.", shown.size(),
                                   format_count(timeline.modules.size())));
  page.add(heat_figure(rows, columns, cells));
}

}  // namespace

std::string html_page(const DiskUsage& usage, std::string_view title) {
  Page page(title);
  page.add_paragraph(fmt::format("{} ({} bytes) in {} and other files. {}", format_bytes(usage.bytes),
                                 format_count(usage.bytes), format_count(usage.runs.size(), "run"),
                                 describe(usage.reclaimable)));
  for (const std::string& warning : usage.warnings) page.add_warning(warning);
  std::vector<TreemapTile> tiles = {{"other files", usage.other_bytes}};
  for (const Run& run : usage.runs) tiles.push_back(tile_of(run));
  page.add(treemap_figure(tiles));
  std::vector<Run> largest_first = usage.runs;
  std::ranges::stable_sort(largest_first, std::greater(), &Run::bytes);
  for (const Run& run : largest_first) {
    page.add_heading(fmt::format("{}: {}", run.path.string(), format_bytes(run.bytes)));
    if (!run.open_question.empty()) page.add_warning("To clean it: " + run.open_question + '.');
    if (run.reclaimable.together > 0) page.add_paragraph(describe(run.reclaimable));
    page.add(metric_curve(run));
    std::vector<Page::Row> rows;
    rows.reserve(run.checkpoints.size());
    for (const RunCheckpoint& checkpoint : run.checkpoints) {
      rows.push_back({name_in(run, checkpoint), step_text(checkpoint), metric_text(checkpoint),
                      format_bytes(checkpoint.bytes), format_bytes(checkpoint.bytes_of(Role::weights)),
                      format_bytes(checkpoint.bytes_of(Role::optimizer)), remarks_on(run, checkpoint)});
    }
    page.add_table("<>>>>><", {"checkpoint", "step", metric_name(run), "size", "weights", "optimizer", ""},
                   rows);
  }
  return std::move(page).finish();
}

std::string html_page(const Timeline& timeline, std::string_view title) {
  Page page(title);
  const auto add_event = [&](std::string_view kind, const std::optional<TimelineEvent>& event) {
    if (event)
      page.add_warning(fmt::format("The first {} is in {}: {}.", kind,
                                   name_in(timeline.run, timeline.points[event->point].checkpoint),
                                   event->message));
  };
  add_event("jump", timeline.first_jump);
  add_event("value that is not finite", timeline.first_non_finite);
  for (const std::string& warning : timeline.warnings) page.add_warning(warning);
  page.add(metric_curve(timeline.run));
  if (!timeline.modules.empty()) add_movement(page, timeline);
  std::vector<Page::Row> rows;
  rows.reserve(timeline.points.size());
  for (const auto& [checkpoint, movement, faults] : timeline.points) {
    rows.push_back({name_in(timeline.run, checkpoint), step_text(checkpoint), metric_text(checkpoint),
                    format_bytes(checkpoint.bytes),
                    faults.empty() ? remarks_on(timeline.run, checkpoint) : join(faults, "; ")});
  }
  page.add_heading("Saves");
  page.add_table("<>>><", {"checkpoint", "step", metric_name(timeline.run), "size", ""}, rows);
  return std::move(page).finish();
}

}  // namespace ckpt
