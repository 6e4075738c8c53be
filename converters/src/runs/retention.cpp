#include "runs/retention.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "io/destination.h"
#include "runs/save_names.h"

namespace ckpt {
namespace {

bool only_strips(const CleanOptions& options) {
  return options.strip && !options.keep_last && !options.keep_best && !options.keep_every;
}

class Judge {
 public:
  Judge(const Series& series, const Safeguards& safeguards)
      : series_(series),
        members_(series.members),
        safeguards_(safeguards),
        verdicts_(members_.size()),
        is_sound_(members_.size()) {
    for (std::size_t index = members_.size(); index-- > 0;) {
      verdicts_[index].may_be_stripped = members_[index].strippable_bytes > 0;
      if (members_[index].position) newest_first_.push_back(index);
    }
  }

  std::vector<Verdict> run(const CleanOptions& options) && {
    keep_best(options.keep_best.value_or(1));
    keep_around_best_evaluation();
    keep_newest();
    keep_last(options.keep_last.value_or(1));
    if (options.keep_every) keep_every(*options.keep_every);
    for (std::size_t index = 0; index < members_.size(); ++index) {
      keep_what_is_not_ours(index);
      if (only_strips(options) && !verdicts_[index].is_kept()) keep(index, "no --keep flag");
    }
    return std::move(verdicts_);
  }

 private:
  void keep(std::size_t index, const std::string& reason) {
    std::vector<std::string>& reasons = verdicts_[index].reasons;
    if (std::ranges::count(reasons, reason) == 0) reasons.push_back(reason);
  }

  void leave_alone(std::size_t index, const std::string& reason) {
    keep(index, reason);
    verdicts_[index].may_be_stripped = false;
  }

  /// A save and all others of its position, which lie beside it.
  std::ranges::iota_view<std::size_t, std::size_t> copies_of(std::size_t index) const {
    const auto is_copy = [&](std::size_t other) {
      return members_[index].position && members_[other].position == members_[index].position;
    };
    std::size_t first = index;
    std::size_t end = index + 1;
    while (first > 0 && is_copy(first - 1)) --first;
    while (end < members_.size() && is_copy(end)) ++end;
    return {first, end};
  }

  void keep_copies(std::size_t index, const std::string& reason) {
    for (const std::size_t copy : copies_of(index)) keep(copy, reason);
  }

  bool is_being_written(const Member& member) const {
    return std::ranges::any_of(member.place.files, [&](const DiskFile& file) {
      return safeguards_.being_written.contains(file.id);
    });
  }

  /// What is not sound stays as it is, for its owner to look at.
  bool passes(std::size_t index) {
    std::optional<bool>& is_sound = is_sound_[index];
    if (members_[index].place.top().is_link() || is_being_written(members_[index])) return false;
    if (!is_sound) is_sound = safeguards_.is_sound(members_[index]);
    if (!*is_sound) leave_alone(index, "has a fault");
    return verdicts_[index].is_verified = *is_sound;
  }

  void keep_best(std::size_t count) {
    for (const std::size_t index : series_.recorded_best) keep_copies(index, "best");
    // One that has a fault takes no other's place.
    for (std::size_t kept = 0; const std::size_t index : series_.ranking) {
      if (kept == std::max<std::size_t>(count, 1)) break;
      const bool is_top = kept == 0;
      if (is_top && !passes(index)) continue;
      keep_copies(index, is_top ? "best" : fmt::format("among the best {}", count));
      ++kept;
    }
  }

  /// Where the best score was taken between two saves, either may be the best save.
  void keep_around_best_evaluation() {
    if (newest_first_.empty() || !series_.maximize) return;
    const auto& extremes = members_[newest_first_.front()].record.extreme_steps;
    if (!extremes) return;
    const std::int64_t best = *series_.maximize ? extremes->second : extremes->first;
    const auto earlier = std::ranges::find_if(
        newest_first_, [&](std::size_t index) { return members_[index].shown.step <= best; });
    if (earlier != newest_first_.end() && members_[*earlier].shown.step == best) return;
    const auto keep_if_unscored = [&](std::size_t index) {
      if (!members_[index].shown.metric) keep(index, fmt::format("next to the best score, at step {}", best));
    };
    if (earlier != newest_first_.end()) keep_if_unscored(*earlier);
    if (earlier != newest_first_.begin()) keep_if_unscored(earlier[-1]);
  }

  void keep_newest() {
    const auto resumable = std::ranges::find_if(newest_first_, [&](std::size_t index) {
      return members_[index].shown.has_optimizer && !members_[index].record.is_incomplete && passes(index);
    });
    if (resumable != newest_first_.end()) {
      for (const std::size_t copy : copies_of(*resumable)) leave_alone(copy, "newest that can resume");
    }
    const auto sound = std::ranges::find_if(newest_first_, [&](std::size_t index) { return passes(index); });
    if (sound != newest_first_.end() && sound != resumable) keep_copies(*sound, "newest that is sound");
  }

  void keep_last(std::size_t count) {
    std::size_t kept = 0;
    for (std::optional<std::int64_t> position; const std::size_t index : newest_first_) {
      if (std::exchange(position, members_[index].position) != members_[index].position) ++kept;
      if (kept > std::max<std::size_t>(count, 1)) break;
      if (kept > 1 || !verdicts_[index].is_kept())
        keep(index, kept == 1 ? "last" : fmt::format("among the last {}", count));
    }
  }

  /// Saves at the ends of epochs seldom fall on a multiple.
  void keep_every(std::int64_t steps) {
    for (std::int64_t reached = 0; const std::size_t index : newest_first_ | std::views::reverse) {
      const std::optional<std::int64_t> step = members_[index].shown.step;
      if (!step || (*step / steps <= reached && *step % steps != 0)) continue;
      keep_copies(index, fmt::format("every {} steps", steps));
      reached = *step / steps;
    }
  }

  void keep_what_is_not_ours(std::size_t index) {
    const Member& member = members_[index];
    Verdict& verdict = verdicts_[index];
    if (!member.is_whole()) {
      leave_alone(index, std::string(name_of(member.shown.condition)));
    } else if (member.place.top().is_link()) {
      leave_alone(index, "a link");
    } else if (!member.shown.is_save) {
      leave_alone(index, "not one of the run's saves");
    } else if (says_last(member.name())) {
      leave_alone(index, "named last");
    } else if (!verdict.is_kept() && (says_best(member.name()) || !member.position)) {
      keep(index, "named best");
    }
    if (member.shown.is_save && !member.foreign_file.empty()) keep(index, "holds " + member.foreign_file);
    if (member.shown.is_save && member.shown.metric && member.shown.metric->name != series_.metric)
      keep(index, "scored by " + member.shown.metric->name);
    if (is_being_written(member)) leave_alone(index, "being written");
    for (const DiskFile& file : member.place.files) {
      const auto user = safeguards_.needed.find(file.id);
      if (user != safeguards_.needed.end() && user->second != member.place.top().path)
        leave_alone(index, "needed by " + user->second);
      if (file.is_link() && &file != &member.place.top()) leave_alone(index, "holds a link");
      // To strip one name of a file would add a copy, and free nothing.
      if (file.names > 1) verdict.may_be_stripped = false;
    }
  }

  const Series& series_;
  const std::vector<Member>& members_;
  const Safeguards& safeguards_;
  std::vector<Verdict> verdicts_;
  std::vector<std::optional<bool>> is_sound_;
  std::vector<std::size_t> newest_first_;
};

}  // namespace

std::optional<Error> obstacle_to_cleaning(const Series& series, const CleanOptions& options) {
  if (series.is_cache || is_in_store(series.path))
    return Error(series.path, "it lies in a cache, whose other users rely on its files",
                 Hint{"use the cache's own tool, such as `hf cache prune`"});
  const auto has = [&](auto test) { return std::ranges::any_of(series.members, test); };
  if (!has([](const Member& member) { return member.shown.is_save; }))
    return Error(series.path, "it holds no saves of a training run", Hint{"`ckpt du` shows what it holds"});
  if (series.unordered) return series.unordered;
  if (series.undirected && !only_strips(options)) return series.undirected;
  if (options.keep_best > 0 && series.metric.empty())
    return Error(series.path, "its checkpoints record no metric for --keep-best",
                 Hint{"name one with --metric"});
  if (options.keep_every && has([](const Member& member) {
        return member.position && member.numbered.has_number && !member.shown.step;
      }))
    return Error(series.path, "its checkpoints record no steps for --keep-every", Hint{"use --keep-last"});
  return std::nullopt;
}

std::vector<Verdict> judge(const Series& series, const CleanOptions& options, const Safeguards& safeguards) {
  return Judge(series, safeguards).run(options);
}

std::uint64_t FreedBytes::by_removing(std::span<const DiskFile> files) {
  std::uint64_t bytes = 0;
  for (const DiskFile& file : files) bytes += ++names_removed_[file.id] == file.names ? file.size : 0;
  return bytes;
}

}  // namespace ckpt
