#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "runs/save_names.h"
#include "runs/series.h"

namespace ckpt {
namespace {

using Saves = std::vector<Member*>;
using Clock = std::optional<std::int64_t> TrainingRecord::*;

/// `best.pt` and `last.pt` always stay, so they need no place in the order.
bool is_numbered(const Member* save) { return !says_only_best_or_last(save->name()); }

/// Of its weights, in a folder, since stripping or a note changes the rest.
std::int64_t saved_at(const Member& member) {
  const std::vector<DiskFile>& files = member.place.files;
  const auto is_weights = [](const DiskFile& file) {
    return !file.is_folder() && speaks_of_model(file.name());
  };
  const auto weights = std::ranges::find_if(files, is_weights);
  return (weights == files.end() ? files.front() : *weights).modified;
}

/// Null unless every numbered save has a step, or else an epoch.
Clock common_clock(const Saves& saves) {
  for (const Clock clock : {&TrainingRecord::step, &TrainingRecord::epoch}) {
    const auto has_time = [&](const Member* save) { return (save->record.*clock).has_value(); };
    if (std::ranges::any_of(saves, has_time) &&
        std::ranges::all_of(saves | std::views::filter(is_numbered), has_time))
      return clock;
  }
  return nullptr;
}

void number_by_name(const Saves& saves) {
  std::map<std::vector<std::int64_t>, Saves> by_counters;
  for (Member* save : saves | std::views::filter(is_numbered))
    by_counters[save->numbered.counters].push_back(save);
  for (std::int64_t position = 0; const auto& [counters, equals] : by_counters) {
    for (Member* save : equals) save->position = position;
    ++position;
  }
}

/// A restart from scratch, or from an earlier save, leaves the saves of two runs. `saves` are in order.
std::optional<std::string> sign_of_two_runs(const Saves& saves) {
  std::map<std::string, const Member*> latest_by_pattern;
  for (const Member* before = nullptr; const Member* save : saves) {
    if (!save->position) continue;
    if (before && before->position == save->position && save->record.step && before->weights != 0 &&
        save->weights != 0 && before->weights != save->weights)
      return fmt::format("{} and {} have one step and different weights", before->name(), save->name());
    if (before && before->record.origin && save->record.origin &&
        before->record.origin != save->record.origin)
      return fmt::format("the logs in {} and {} begin differently", before->name(), save->name());
    before = save;
    const Member*& namesake = latest_by_pattern[save->numbered.pattern];
    if (namesake && namesake->position < save->position &&
        namesake->numbered.counters > save->numbered.counters)
      return fmt::format("{} has a later step than {}", save->name(), namesake->name());
    if (namesake && namesake->position == save->position &&
        (save->weights == 0 || save->weights != namesake->weights))
      return fmt::format("{} and {} are of one step or epoch", namesake->name(), save->name());
    namesake = save;
  }
  // A kill may leave `last` one save behind, but then it is also the older file.
  for (const Member* last : saves) {
    if (!last->position || !says_last(last->name())) continue;
    const auto is_stale = [&](const Member* save) {
      return save->position > last->position && saved_at(*save) < saved_at(*last);
    };
    if (std::ranges::any_of(saves, is_stale))
      return fmt::format("{} was written after saves of later steps", last->name());
  }
  return std::nullopt;
}

std::optional<Error> doubt_about(const Series& series, const Saves& saves, Clock clock, RunOrder order) {
  const auto count_of = [&](auto test) {
    return std::ranges::count_if(saves | std::views::filter(is_numbered), test);
  };
  if (order == RunOrder::time || count_of([](const Member*) { return true; }) == 0) return std::nullopt;
  if (order == RunOrder::name) {
    const Member* first = *std::ranges::find_if(saves, is_numbered);
    std::set<std::vector<std::int64_t>> seen;
    const auto has_own_place = [&](const Member* save) {
      const NumberedName& name = save->numbered;
      return name.pattern == first->numbered.pattern && !name.counters.empty() &&
             seen.insert(name.counters).second;
    };
    if (std::ranges::all_of(saves | std::views::filter(is_numbered), has_own_place)) return std::nullopt;
    return Error(series.path, "the numbers in its names do not give one order",
                 Hint{"use --order step or --order time"});
  }
  if (!clock)
    return Error(series.path, "its checkpoints do not record their order",
                 Hint{"add --order name or --order time"});
  if (order == RunOrder::step) return std::nullopt;
  const Hint choose{"if they are one run, add --order step or --order time"};
  if (count_of([](const Member* save) { return !save->record.has_trainers_name; }) > 0)
    return Error(series.path, "the numbers in its names are not the steps that its checkpoints record",
                 choose);
  if (series.sign_of_two_runs)
    return Error(series.path, "it may hold two runs: " + *series.sign_of_two_runs, choose);
  return std::nullopt;
}

}  // namespace

void put_in_order(Series& series, RunOrder order) {
  const auto all_saves = [&] {
    Saves saves;
    for (Member& member : series.members) {
      if (member.shown.is_save) saves.push_back(&member);
    }
    return saves;
  };
  const Saves saves = all_saves();
  const Clock clock = common_clock(saves);
  if (order == RunOrder::time) {
    for (Member* save : saves) save->position = saved_at(*save);
  } else if (order == RunOrder::name || !clock) {
    number_by_name(saves);
  } else {
    for (Member* save : saves) save->position = save->record.*clock;
  }
  // Of the copies of one save, the numbered file comes first, and so owns the bytes of a hard link.
  std::ranges::sort(series.members, {}, [](const Member& member) {
    return std::tuple(!member.shown.is_save, !member.position, member.position, member.place.top().is_link(),
                      member.shown.is_save && (says_best(member.name()) || says_last(member.name())),
                      member.place.is_snapshot && member.shown.refs.empty(), member.numbered.pattern,
                      member.numbered.counters, member.name());
  });
  if (clock && order == RunOrder::recorded) series.sign_of_two_runs = sign_of_two_runs(all_saves());
  series.unordered = doubt_about(series, all_saves(), clock, order);
}

}  // namespace ckpt
