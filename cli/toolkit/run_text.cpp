#include "converters/run_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ckpt/text.h"
#include "reports.h"
#include "run_reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

std::string step_cell(const RunCheckpoint& checkpoint) {
  if (checkpoint.step) return format_count(static_cast<std::uint64_t>(*checkpoint.step));
  return checkpoint.epoch ? fmt::format("epoch {}", *checkpoint.epoch) : "-";
}

std::string metric_cell(const RunCheckpoint& checkpoint) {
  return number_cell(checkpoint.metric ? std::optional(checkpoint.metric->value) : std::nullopt);
}

std::string metric_heading(const Run& run) { return run.metric.empty() ? "metric" : run.metric; }

void print_checkpoints_of(const Run& run) {
  print_heading(fmt::format("{}: {} in {}{}", run.path.string(), format_bytes(run.bytes),
                            format_count(run.checkpoints.size(), run.is_cache ? "revision" : "checkpoint"),
                            run.metric.empty() ? "" : ", by " + describe_metric(run)));
  Table table("<>>>>><",
              {"checkpoint", "step", metric_heading(run), "size    ", "weights    ", "optimizer  "});
  for (const RunCheckpoint& checkpoint : run.checkpoints) {
    table.add({name_in(run, checkpoint), step_cell(checkpoint), metric_cell(checkpoint),
               size_cell(checkpoint.bytes), size_cell(checkpoint.bytes_of(Role::weights)),
               size_cell(checkpoint.bytes_of(Role::optimizer)), remarks_on(run, checkpoint)});
  }
  table.print();
  if (!run.open_question.empty()) print_paragraph("To clean it: " + run.open_question + '.');
}

void print_one_line_each(const DiskUsage& usage) {
  std::vector<const Run*> runs;
  runs.reserve(usage.runs.size());
  for (const Run& run : usage.runs) runs.push_back(&run);
  std::ranges::stable_sort(runs, std::greater(), &Run::bytes);
  Table table("<>>><<<", {"run", "checkpoints", "size    ", "could go   ", "last", "best"});
  for (const Run* run : runs) {
    const RunCheckpoint* best = run->best ? &run->checkpoints[*run->best] : nullptr;
    const auto broken = std::ranges::count_if(run->checkpoints, [](const RunCheckpoint& checkpoint) {
      return checkpoint.condition != Condition::whole;
    });
    const std::string score =
        best && best->metric ? fmt::format(" ({} {})", run->metric, metric_cell(*best)) : "";
    table.add(
        {run->path.string(), format_count(run->checkpoints.size()), size_cell(run->bytes),
         run->open_question.empty() ? size_cell(run->reclaimable.together) : "?    ",
         run->last && !run->is_cache ? step_cell(run->checkpoints[*run->last]) : "-",
         best ? name_in(*run, *best) + score : "-", broken > 0 ? fmt::format("{} not whole", broken) : ""},
        share_of(run->bytes, usage.bytes));
  }
  print_heading("Runs");
  table.print(50);
  print_paragraph("Name one run, or add --all, to see its checkpoints.");
}

void print_packing(const DiskUsage& usage) {
  if (std::ranges::none_of(usage.runs, [](const Run& run) { return run.packing.has_value(); })) return;
  print_heading("What `ckpt pack RUN` would make of the checkpoints, by a sample");
  Table table("<>>>", {"run", "now    ", "packed   ", ""});
  for (const Run& run : usage.runs) {
    if (!run.packing) continue;
    table.add({run.path.string(), size_cell(run.packing->bytes), size_cell(run.packing->packed_bytes),
               fmt::format("{:.0f}%", 100 * share_of(run.packing->packed_bytes, run.packing->bytes))});
  }
  table.print();
}

void print_saves(const Timeline& timeline) {
  Table table("<>>>><<",
              {"checkpoint", "step", metric_heading(timeline.run), "size    ", "moved", "furthest"});
  for (const auto& [checkpoint, movement, faults] : timeline.points) {
    const auto furthest = std::ranges::max_element(movement, {}, [](std::optional<double> moved) {
      return !moved ? -1 : std::isnan(*moved) ? HUGE_VAL : *moved;
    });
    const bool has_moved = furthest != movement.end() && furthest->has_value();
    table.add({name_in(timeline.run, checkpoint), step_cell(checkpoint), metric_cell(checkpoint),
               size_cell(checkpoint.bytes), has_moved ? number_cell(*furthest) : "-",
               has_moved && *furthest != 0
                   ? timeline.modules[static_cast<std::size_t>(furthest - movement.begin())]
                   : "",
               !faults.empty()      ? "has a fault"
               : checkpoint.is_best ? "best"
                                    : ""});
  }
  table.print();
}

/// A few saves at a time, as columns. Without `all`, only those that end with the first trouble, or else the
/// last.
void print_movement(const Timeline& timeline, bool all) {
  constexpr std::size_t columns = 6;
  const std::optional<TimelineEvent>& trouble =
      timeline.first_jump ? timeline.first_jump : timeline.first_non_finite;
  const std::size_t count = timeline.points.size();
  const std::size_t end = all || !trouble ? count : std::min(count, std::max(trouble->point, columns) + 1);
  print_heading("How far each module moved since the save before (relative L2)");
  for (std::size_t first = all || end <= columns ? 1 : end - columns; first < end; first += columns) {
    const std::span shown = std::span(timeline.points).subspan(first, std::min(columns, end - first));
    std::vector<std::string> header = {"module"};
    for (const TimelinePoint& point : shown)
      header.push_back(step_cell(point.checkpoint) == "-" ? name_in(timeline.run, point.checkpoint)
                                                          : step_cell(point.checkpoint));
    Table table('<' + std::string(shown.size(), '>'), header);
    for (std::size_t module = 0; module < timeline.modules.size(); ++module) {
      std::vector<std::string> cells = {timeline.modules[module]};
      for (const TimelinePoint& point : shown)
        cells.push_back(point.movement[module] == 0 ? "frozen" : number_cell(point.movement[module]));
      table.add(std::move(cells));
    }
    table.print(all ? SIZE_MAX : 40);
  }
  if (!all && count > columns + 1) print_paragraph("--all shows every save, and --html draws them.");
}

}  // namespace

void print_text(const DiskUsage& usage, const Invocation& invocation) {
  print_line(fmt::format("{} ({} bytes): {} in {}, and {} in other files", format_bytes(usage.bytes),
                         format_count(usage.bytes), format_bytes(usage.bytes - usage.other_bytes),
                         format_count(usage.runs.size(), "run"), format_bytes(usage.other_bytes)));
  constexpr std::size_t few = 3;
  const auto is_in_one_folder = [&](const Run& run) { return run.path == usage.runs.front().path; };
  if (invocation.all || usage.runs.size() <= few || std::ranges::all_of(usage.runs, is_in_one_folder)) {
    std::ranges::for_each(usage.runs, print_checkpoints_of);
  } else {
    print_one_line_each(usage);
  }
  print_packing(usage);
  print_line();
  print_paragraph(describe(usage.reclaimable), 0);
  const auto can_be_cleaned = [](const Run& run) {
    return !run.is_cache && run.reclaimable.by_removing + run.reclaimable.by_stripping > 0;
  };
  if (std::ranges::any_of(usage.runs, can_be_cleaned))
    print_paragraph(
        "`ckpt clean RUN` shows what would go, and `ckpt clean RUN --strip` what would be stripped.", 0);
}

void print_text(const CleanPlan& plan, const Invocation&) {
  Table table("<<>>><", {"", "checkpoint", "step", "metric", "frees    ", "why it stays"});
  for (const CleanItem& item : plan.items) {
    const std::filesystem::path name = item.checkpoint.path.lexically_relative(plan.path);
    table.add({std::string(name_of(item.action)), (name.empty() ? item.checkpoint.path : name).string(),
               step_cell(item.checkpoint), metric_cell(item.checkpoint),
               item.action == CleanAction::keep ? "" : size_cell(item.freed_bytes), describe_reasons(item)});
  }
  table.print();
  print_line();
  const auto changes = [](const CleanItem& item) { return item.action != CleanAction::keep; };
  print_line(describe(plan));
  if (!plan.is_carried_out && std::ranges::any_of(plan.items, changes))
    print_line("Nothing was changed. Add --yes to do it.");
}

void print_text(const Timeline& timeline, const Invocation& invocation) {
  const Run& run = timeline.run;
  print_line(fmt::format("{}: {}{}", run.path.string(), format_count(timeline.points.size(), "save"),
                         run.metric.empty() ? "" : ", by " + describe_metric(run)));
  print_saves(timeline);
  if (invocation.diff.quick)
    return print_paragraph("Not looked for under --quick: movement, jumps, NaN and inf.", 0);
  if (!timeline.modules.empty()) print_movement(timeline, invocation.all);
  const auto print_event = [&](std::string_view kind, const std::optional<TimelineEvent>& event) {
    if (!event) return;
    print_heading(
        fmt::format("The first {} is in {}", kind, name_in(run, timeline.points[event->point].checkpoint)));
    print_paragraph(event->message);
  };
  print_event("jump", timeline.first_jump);
  print_event("value that is not finite", timeline.first_non_finite);
  if (!timeline.first_jump && !timeline.first_non_finite) print_heading("No jump, NaN or inf was found");
}

}  // namespace ckpt::cli
