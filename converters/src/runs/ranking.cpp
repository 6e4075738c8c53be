#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "runs/save_names.h"
#include "runs/series.h"

namespace ckpt {
namespace {

/// Lightning's last.ckpt does not know its score, but its twin does.
void share_scores(std::span<Member> saves) {
  for (std::size_t index = 1; index < saves.size(); ++index) {
    const Member& twin = saves[index - 1];
    Member& save = saves[index];
    if (!save.shown.metric && save.weights != 0 && save.weights == twin.weights &&
        save.shown.step == twin.shown.step)
      save.shown.metric = twin.shown.metric;
  }
}

void find_metric(Series& series, std::span<const Member> saves, const RunOptions& options) {
  for (const Member& save : saves) {
    if ((!save.shown.metric && !save.record.extreme_steps) || save.record.metric.empty()) continue;
    series.metric = save.record.metric;
    series.maximize = save.record.maximizes;
  }
  if (series.metric.empty()) return;
  if (options.maximize) series.maximize = options.maximize;
  if (!series.maximize)
    series.undirected =
        Error(series.path, fmt::format("it does not record whether a higher {} is better", series.metric),
              Hint{"add --maximize or --minimize"});
}

void find_recorded_best(Series& series, std::span<const Member> saves) {
  const auto add_if = [&](auto test) {
    for (std::size_t index = 0; index < saves.size(); ++index) {
      if (test(saves[index])) series.recorded_best.push_back(index);
    }
  };
  // A save knows only the best up to its own step, and one callback may have written before another.
  for (const Member& newest : saves | std::views::reverse) {
    if (!series.recorded_best.empty() && newest.position != saves.back().position) break;
    for (const std::string& name : newest.record.best_names)
      add_if([&](const Member& save) { return save.name() == name; });
  }
  add_if([](const Member& save) {
    return says_best(save.name()) && (!save.numbered.has_number || !save.shown.metric);
  });
}

void rank_by_score(Series& series, std::span<const Member> saves) {
  if (!series.maximize) return;
  std::vector<std::size_t>& ranking = series.ranking;
  for (std::size_t index = 0; index < saves.size(); ++index) {
    const std::optional<Metric>& metric = saves[index].shown.metric;
    const bool is_copy =
        !ranking.empty() && saves[index].position && saves[ranking.back()].position == saves[index].position;
    if (metric && metric->name == series.metric && std::isfinite(metric->value) && !is_copy)
      ranking.push_back(index);
  }
  // Frameworks break ties in different ways, and their own choice wins.
  const Member* chosen = series.recorded_best.empty() ? nullptr : &saves[series.recorded_best.front()];
  std::ranges::stable_sort(ranking, {}, [&](std::size_t index) {
    const double score = saves[index].shown.metric->value;
    return std::pair(*series.maximize ? -score : score, !chosen || chosen->position != saves[index].position);
  });
}

void mark_copies(std::span<Member> members, std::optional<std::size_t> chosen, bool RunCheckpoint::* mark) {
  if (!chosen) return;
  const Member& original = members[*chosen];
  for (Member& member : members) {
    const bool is_copy = member.position && member.position == original.position &&
                         (member.weights == original.weights || member.weights == 0 || original.weights == 0);
    member.shown.*mark = &member == &original || is_copy;
  }
}

std::optional<std::size_t> find_last(const Series& series, std::span<const Member> saves) {
  std::optional<std::size_t> last;
  for (std::size_t index = 0; index < series.members.size(); ++index) {
    const Member& member = series.members[index];
    const bool is_guess = series.unordered && !member.shown.step && !member.shown.epoch;
    const bool is_later =
        index < saves.size() && ((member.position && !is_guess) || says_last(member.name()));
    if (is_later || std::ranges::count(member.shown.refs, "main") > 0) last = index;
  }
  return last;
}

}  // namespace

void rank(Series& series, const RunOptions& options) {
  const std::span<Member> saves(
      series.members.begin(),
      std::ranges::find_if(series.members, [](const Member& member) { return !member.shown.is_save; }));
  share_scores(saves);
  find_metric(series, saves, options);
  find_recorded_best(series, saves);
  rank_by_score(series, saves);
  const bool is_users_choice = !options.metric.empty() || options.maximize;
  if (!series.ranking.empty()) series.best = series.ranking.front();
  if (!series.recorded_best.empty() && !(series.best && is_users_choice))
    series.best = series.recorded_best.front();
  series.last = find_last(series, saves);
  mark_copies(series.members, series.best, &RunCheckpoint::is_best);
  mark_copies(series.members, series.last, &RunCheckpoint::is_last);
}

}  // namespace ckpt
