// Which checkpoints of a folder are the saves of one run. To join two runs would cost one of them its newest
// save, and to split one only keeps more, so any doubt splits.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "runs/save_names.h"
#include "runs/series.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using Namesakes = std::vector<Member*>;

bool may_be_save(const Member& member) {
  // A link to elsewhere may be the model that the run started from.
  const bool leads_away = member.shown.link_to.has_parent_path();
  return member.is_whole() && !member.is_part && member.model != 0 && !leads_away &&
         !member.place.is_snapshot && member.place.run != member.place.top().path &&
         !contains(member.name(), "-of-") && !member.name().ends_with(".ckpack");
}

/// Loops count from 0 and name their files from 1, or the reverse.
bool counts_time(const Namesakes& namesakes, std::size_t counter) {
  return std::ranges::any_of(std::array{&TrainingRecord::step, &TrainingRecord::epoch}, [&](auto clock) {
    return std::ranges::any_of(std::array{0, 1, -1}, [&](int offset) {
      return std::ranges::all_of(namesakes, [&](const Member* member) {
        const std::optional<std::int64_t>& time = member->record.*clock;
        return time && member->numbered.counters[counter] - *time == offset;
      });
    });
  });
}

/// Names of one pattern, such as `fold#_epoch#.pt`, are one series for each value of the numbers that do not
/// count time.
void join_namesakes(const Namesakes& namesakes) {
  const NumberedName& first = namesakes.front()->numbered;
  std::vector<bool> is_time(first.counters.size());
  for (std::size_t counter = 0; counter < is_time.size(); ++counter)
    is_time[counter] = counts_time(namesakes, counter);
  const bool is_borne_out = std::ranges::count(is_time, true) > 0;
  for (std::size_t counter = 0; counter < is_time.size(); ++counter)
    is_time[counter] = is_time[counter] || first.is_labelled[counter];
  const bool splits = std::ranges::count(is_time, true) > 0;
  for (Member* member : namesakes) {
    member->shown.is_save = true;
    member->record.series = first.pattern + first.settings;
    if (is_borne_out) member->record.has_trainers_name = true;
    for (std::size_t counter = 0; splits && counter < is_time.size(); ++counter) {
      if (!is_time[counter]) member->record.series += fmt::format(" {}", member->numbered.counters[counter]);
    }
  }
}

void find_saves(std::vector<Member>& members) {
  std::map<std::tuple<std::uint64_t, std::string, std::size_t>, Namesakes> by_pattern;
  for (Member& member : members) {
    if (!may_be_save(member)) continue;
    if (member.record.has_trainers_name) {
      member.shown.is_save = *member.record.has_trainers_name;
    } else if (member.numbered.has_number) {
      by_pattern[{member.model, member.numbered.pattern + member.numbered.settings,
                  member.numbered.counters.size()}]
          .push_back(&member);
    }
  }
  for (const auto& [key, namesakes] : by_pattern) {
    if (namesakes.size() > 1) join_namesakes(namesakes);
  }
}

}  // namespace

std::vector<Series> group_into_series(const std::string& folder, std::vector<Member> members,
                                      const RunOptions& options) {
  find_saves(members);
  std::map<std::pair<std::uint64_t, std::string>, std::vector<Member>> groups;
  std::vector<Member> others;
  for (Member& member : members) {
    auto& group = member.shown.is_save ? groups[{member.model, member.record.series}] : others;
    group.push_back(std::move(member));
  }
  std::vector<Series> all;
  all.reserve(groups.size());
  for (auto& [key, saves] : groups) all.push_back({folder, std::move(saves)});
  std::ranges::sort(all, {}, [](const Series& series) {
    return std::pair(-std::ssize(series.members), series.members.front().name());
  });

  for (Member& member : others) {
    const auto has_model = [&](const Series& series) { return series.members.front().model == member.model; };
    const auto matches = std::ranges::count_if(all, has_model);
    member.shown.is_save = may_be_save(member) && !member.record.has_trainers_name &&
                           says_only_best_or_last(member.name()) && matches <= 1;
    auto home = std::ranges::find_if(all, has_model);
    if (home == all.end() && !member.shown.is_save) home = all.begin();
    if (home == all.end()) home = all.insert(all.end(), Series{folder});
    home->members.push_back(std::move(member));
  }
  for (Series& series : all) {
    series.is_cache = series.members.front().place.is_snapshot;
    put_in_order(series, options.order);
    rank(series, options);
  }
  return all;
}

}  // namespace ckpt
