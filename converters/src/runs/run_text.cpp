#include "converters/run_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::string name_from(const Run& run, const std::filesystem::path& path) {
  const std::filesystem::path relative =
      path.lexically_normal().lexically_relative(run.path.lexically_normal());
  if (relative == ".") return "(top level)";
  return (relative.empty() || *relative.begin() == ".." ? path : relative).string();
}

}  // namespace

std::string name_in(const Run& run, const RunCheckpoint& checkpoint) {
  return name_from(run, checkpoint.path);
}

std::string remarks_on(const Run& run, const RunCheckpoint& checkpoint) {
  std::vector<std::string> remarks = checkpoint.refs;
  if (run.is_cache && remarks.empty()) remarks.emplace_back("no ref names it");
  if (checkpoint.is_best) remarks.emplace_back("best");
  if (checkpoint.is_last && !run.is_cache) remarks.emplace_back("last");
  if (!checkpoint.link_to.empty()) remarks.push_back("link to " + checkpoint.link_to.string());
  if (!checkpoint.copy_of.empty())
    remarks.push_back((checkpoint.bytes == 0 ? "hard link of " : "copy of ") +
                      name_from(run, checkpoint.copy_of));
  if (checkpoint.condition != Condition::whole) {
    const std::string condition(name_of(checkpoint.condition));
    remarks.push_back(contains(checkpoint.problem, condition) ? checkpoint.problem
                                                              : condition + ": " + checkpoint.problem);
  } else if (!checkpoint.is_save && run.last && !run.is_cache && checkpoint.link_to.empty()) {
    remarks.emplace_back("not one of its saves");
  }
  return join(remarks, ", ");
}

std::string describe_metric(const Run& run) {
  return run.metric + (!run.maximize ? "" : *run.maximize ? " (higher is better)" : " (lower is better)");
}

std::string describe(const Reclaimable& reclaimable) {
  std::vector<std::string> ways;
  for (const auto& [bytes, way] :
       {std::pair(reclaimable.by_removing, "removing"), std::pair(reclaimable.by_stripping, "stripping"),
        std::pair(reclaimable.by_linking, "linking copies")}) {
    if (bytes > 0) ways.push_back(fmt::format("{} by {}", format_bytes(bytes), way));
  }
  if (ways.empty()) return "Nothing is known to be safe to free.";
  if (ways.size() == 1) return fmt::format("Could be freed: {}.", ways.front());
  return fmt::format("Could be freed: {}; {} together.", join(ways, ", "),
                     format_bytes(reclaimable.together));
}

std::string describe_reasons(const CleanItem& item) {
  return join(item.reasons, ", ") + (item.is_verified ? " (verified)" : "");
}

std::string describe(const CleanPlan& plan) {
  const auto count = [&](CleanAction action) {
    return static_cast<std::uint64_t>(std::ranges::count(plan.items, action, &CleanItem::action));
  };
  const std::uint64_t removed = count(CleanAction::remove);
  const std::uint64_t stripped = count(CleanAction::strip);
  if (removed + stripped == 0)
    return plan.is_carried_out ? "Nothing was changed." : "There is nothing to remove or strip.";
  const bool is_done = plan.is_carried_out;
  std::vector<std::string> deeds;
  if (removed > 0)
    deeds.push_back(fmt::format("{} {}", is_done ? "removed" : "remove", format_count(removed)));
  if (stripped > 0)
    deeds.push_back(fmt::format("{} {}", is_done ? "stripped" : "strip", format_count(stripped)));
  return fmt::format("{} {} of {}, {} {} ({} bytes).", is_done ? "It" : "It would", join(deeds, " and "),
                     format_count(plan.items.size(), "checkpoint"), is_done ? "which freed" : "to free",
                     format_bytes(plan.freed_bytes), format_count(plan.freed_bytes));
}

ScoreCurve score_curve(const Run& run) {
  std::vector<const RunCheckpoint*> scored;
  for (const RunCheckpoint& save : run.checkpoints) {
    if (save.is_save && save.metric && save.metric->name == run.metric && std::isfinite(save.metric->value))
      scored.push_back(&save);
  }
  const bool has_steps =
      std::ranges::all_of(scored, [](const RunCheckpoint* save) { return save->step.has_value(); });
  const bool has_epochs =
      std::ranges::all_of(scored, [](const RunCheckpoint* save) { return save->epoch.has_value(); });
  ScoreCurve curve{has_steps ? "step" : has_epochs ? "epoch" : "save"};
  for (const RunCheckpoint* save : scored) {
    const auto x = static_cast<double>(has_steps    ? *save->step
                                       : has_epochs ? *save->epoch
                                                    : std::ssize(curve.points) + 1);
    if (curve.points.empty() || curve.points.back().first != x) curve.points.emplace_back(x, save);
  }
  return curve;
}

}  // namespace ckpt
