#include <fmt/format.h>

#include <algorithm>

#include "ckpt/warning.h"
#include "converters/verify.h"
#include "runs/changes.h"
#include "runs/retention.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

class Planner {
 public:
  Planner(const fs::path& folder, const CleanOptions& options, Progress& progress)
      : options_(options),
        progress_(progress),
        census_(take_census({&folder, 1}, options.run, progress)),
        plan_{.path = folder} {}

  CleanPlan run() && {
    // What cannot be listed may be a link to a save, or a part of one.
    if (!census_.problems.empty())
      throw Error(census_.problems.front(), Hint{"name a folder that can be read whole"});
    note_needs();
    const Safeguards safeguards{census_.needed, files_being_written(plan_.path),
                                [this](const Member& member) { return is_sound(member); }};
    const std::vector<std::optional<Error>> obstacles = find_obstacles();
    add_leftovers();
    for (std::size_t index = 0; index < obstacles.size(); ++index) {
      const Series& series = census_.runs[index];
      const std::vector<Verdict> verdicts =
          obstacles[index] ? std::vector(series.members.size(), Verdict{{obstacles[index]->cause()}})
                           : judge(series, options_, safeguards);
      for (std::size_t member = 0; member < verdicts.size(); ++member)
        add(series.members[member], verdicts[member]);
      if (!obstacles[index] && series.metric.empty() && !series.best)
        warn("no_metric", series.path + " records no metric, so none of its saves is kept as the best");
    }
    for (const CleanItem& item : plan_.items) plan_.freed_bytes += item.freed_bytes;
    return std::move(plan_);
  }

 private:
  void warn(std::string_view code, std::string_view sentence) {
    plan_.warnings.push_back(coded(code, sentence));
  }

  /// Those of a link beside the folder, such as `runs/best`, and of a pack under any name, in it or beside
  /// it.
  void note_needs() {
    std::error_code ignored;
    std::vector<std::string> unlisted;
    const fs::path folder = fs::canonical(plan_.path, ignored);
    Listing beside;
    for (const DiskFile& file : files_in(folder.parent_path(), unlisted)) {
      beside.note_link(file);
      note_pack_base(file, census_.needed);
    }
    census_.needed.merge(beside.link_targets);
    if (const std::optional<DiskFile> top = disk_file(folder))
      for (const DiskFile& file : files_below(*top, unlisted)) note_pack_base(file, census_.needed);
  }

  /// Among many runs, one that is in doubt is left as it is. Throws if all are.
  std::vector<std::optional<Error>> find_obstacles() {
    if (census_.runs.empty()) throw Error(plan_.path, "it holds no checkpoints");
    std::vector<std::optional<Error>> obstacles;
    std::vector<Error> of_runs;
    for (const Series& series : census_.runs) {
      const std::optional<Error>& obstacle = obstacles.emplace_back(obstacle_to_cleaning(series, options_));
      if (obstacle && (series.is_cache || series.members.front().shown.is_save)) of_runs.push_back(*obstacle);
    }
    if (std::ranges::all_of(obstacles, &std::optional<Error>::has_value))
      throw Error(of_runs.empty() ? *obstacles.front() : of_runs.front());
    for (const Error& error : of_runs) warn("not_cleaned", std::string("left as it is: ") + error.what());
    return obstacles;
  }

  bool is_sound(const Member& member) {
    const fs::path& path = member.shown.path;
    try {
      const Verification verification = verify(path, progress_);
      if (verification.faults.empty()) return true;
      warn("fault", fmt::format("{} has a fault: {}", path.string(), verification.faults.front().message));
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      warn("fault", error.what());
    }
    return false;
  }

  void add_leftovers() {
    for (const DiskFile& folder : census_.leftovers) {
      const std::vector<DiskFile> files = files_below(folder, census_.problems);
      const std::uint64_t bytes = freed_.by_removing(files);
      plan_.items.push_back(
          {.checkpoint = {.path = folder.path, .condition = Condition::unreadable, .bytes = bytes},
           .action = CleanAction::remove,
           .freed_bytes = bytes,
           .stamp = stamp_of_files(files)});
    }
  }

  void add(const Member& member, const Verdict& verdict) {
    CleanItem& item = plan_.items.emplace_back(CleanItem{.checkpoint = member.shown,
                                                         .reasons = verdict.reasons,
                                                         .is_verified = verdict.is_verified,
                                                         .stamp = stamp_of_files(member.place.files)});
    if (!verdict.is_kept()) {
      item.action = CleanAction::remove;
      item.freed_bytes = freed_.by_removing(member.place.files);
    } else if (options_.strip && verdict.may_be_stripped) {
      plan_strip(item);
    }
  }

  void plan_strip(CleanItem& item) {
    try {
      item.freed_bytes = strip_in_place(item.checkpoint.path, true, progress_);
      if (item.freed_bytes > 0) item.action = CleanAction::strip;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      warn("not_cleaned",
           fmt::format("{} is not stripped: {}", item.checkpoint.path.string(), error.cause()));
    }
  }

  const CleanOptions& options_;
  Progress& progress_;
  Census census_;
  CleanPlan plan_;
  FreedBytes freed_;
};

}  // namespace

std::string_view name_of(CleanAction action) {
  constexpr std::array<std::string_view, 3> names = {"keep", "strip", "remove"};
  return names.at(static_cast<std::size_t>(action));
}

CleanPlan plan_clean(const fs::path& folder, const CleanOptions& options, Progress& progress) {
  if (const auto top = target_file(folder); top && !top->is_folder())
    throw Error(folder, "it is a file, and a run is a folder of checkpoints",
                Hint{"`ckpt strip` takes one file"});
  if (options.keep_every && *options.keep_every <= 0) throw Error("--keep-every must be at least 1");
  return Planner(folder, options, progress).run();
}

}  // namespace ckpt
