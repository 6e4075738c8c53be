#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ckpt/warning.h"
#include "converters/formats.h"
#include "converters/verify.h"
#include "runs/census.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// A jump is so many times the module's largest movement between any of the few saves before.
constexpr double jump_factor = 5;
constexpr std::size_t intervals_remembered = 3;

class Historian {
 public:
  Historian(Timeline& timeline, const TimelineOptions& options, Progress& progress)
      : timeline_(timeline), options_(options), progress_(progress) {}

  void read(std::size_t index) {
    TimelinePoint& point = timeline_.points[index];
    if (!look_for_faults(index)) return;
    Checkpoint checkpoint = open_checkpoint(point.checkpoint.path, {.verify_checksums = false});
    if (previous_) {
      for (const ModuleChange& module :
           diff(*previous_, checkpoint, {.only = options_.only}, progress_).modules) {
        if (module.measured == 0) continue;
        const auto [slot, is_new] = positions_.try_emplace(module.name, timeline_.modules.size());
        if (is_new) timeline_.modules.push_back(module.name);
        point.movement.resize(timeline_.modules.size());
        point.movement[slot->second] = module.movement.rel_l2;
      }
      const auto step = point.checkpoint.step;
      intervals_.push_back(
          {index, step && previous_step_ && step > previous_step_ ? *step - *previous_step_ : 1});
      if (!timeline_.first_jump) look_for_jump();
    }
    previous_ = std::move(checkpoint);
    previous_step_ = point.checkpoint.step;
  }

 private:
  struct Interval {
    std::size_t point;
    std::int64_t steps;
  };

  /// False if its values are not those that were saved.
  bool look_for_faults(std::size_t index) {
    TimelinePoint& point = timeline_.points[index];
    bool is_intact = true;
    for (const Fault& fault : verify(point.checkpoint.path, progress_).faults) {
      point.faults.push_back(fault.message);
      const bool is_non_finite = fault.code == "nan" || fault.code == "inf";
      if (is_non_finite && !timeline_.first_non_finite) timeline_.first_non_finite = {index, fault.message};
      is_intact = is_intact && is_non_finite;
    }
    return is_intact;
  }

  /// 0 for a module that was frozen, or that had nothing to be measured against.
  double usual_movement(std::size_t module) const {
    const std::span before = std::span(intervals_).first(intervals_.size() - 1);
    double largest = 0;
    for (const auto& [point, steps] : before.last(std::min(before.size(), intervals_remembered))) {
      const auto& movement = timeline_.points[point].movement;
      const double moved = module < movement.size() ? movement[module].value_or(0) : 0;
      // More steps may carry it further in proportion, and fewer need not carry it less far.
      const double stretch =
          std::max(1.0, static_cast<double>(intervals_.back().steps) / static_cast<double>(steps));
      if (std::isfinite(moved)) largest = std::max(largest, moved * stretch);
    }
    return largest;
  }

  void look_for_jump() {
    const std::size_t index = intervals_.back().point;
    const auto& movement = timeline_.points[index].movement;
    double worst = jump_factor;
    for (std::size_t module = 0; module < movement.size(); ++module) {
      const double moved = movement[module].value_or(0);
      const double usual = usual_movement(module);
      if (!std::isfinite(moved) || usual == 0 || moved <= worst * usual) continue;
      worst = moved / usual;
      timeline_.first_jump = {index,
                              fmt::format("{} moved by {:.3g} of its norm, {:.0f} times as far as before",
                                          timeline_.modules[module], moved, worst)};
    }
  }

  Timeline& timeline_;
  const TimelineOptions& options_;
  Progress& progress_;
  std::optional<Checkpoint> previous_;
  std::optional<std::int64_t> previous_step_;
  std::map<std::string, std::size_t> positions_;
  std::vector<Interval> intervals_;
};

}  // namespace

Timeline timeline(const fs::path& folder, const TimelineOptions& options, Progress& progress) {
  const Series series = only_run_in(folder, options.run, progress);
  Timeline result{.run = summary_of(series)};
  if (series.unordered)
    result.warnings.push_back(coded("order_guessed", "the order is a guess: " + result.run.open_question));
  for (std::optional<std::int64_t> position; const Member& member : series.members) {
    if (!member.is_whole())
      result.warnings.push_back(coded("unread", member.name() + " is left out: " + member.shown.problem));
    if (member.position && std::exchange(position, member.position) != member.position)
      result.points.push_back({member.shown});
  }
  if (result.points.size() < 2)
    throw Error(folder, "it holds fewer than two saves of a run", Hint{"name two checkpoints to compare"});
  Historian historian(result, options, progress);
  for (std::size_t index = 0; !options.quick && index < result.points.size(); ++index) historian.read(index);
  for (TimelinePoint& point : result.points) point.movement.resize(result.modules.size());
  return result;
}

}  // namespace ckpt
