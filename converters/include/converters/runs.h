#pragma once

// Whole trees of checkpoints: where their bytes are, what can go, and how a run went. See docs/archive.md.

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ckpt/diff.h"

namespace ckpt {

/// `recorded` takes steps or epochs where the names bear them out. The others are the user's word.
enum class RunOrder : std::uint8_t { recorded, step, name, time };

/// For what a run's checkpoints do not record.
struct RunOptions {
  /// One that the framework logs, or the path of a number in each checkpoint. Empty for the run's own.
  std::string metric;
  std::optional<bool> maximize;
  RunOrder order = RunOrder::recorded;
  /// Have disk_usage() read samples of the tensors, for Run::packing.
  bool estimate_packing = false;
};

/// As far as metadata shows. Only verify() reads the tensors.
enum class Condition : std::uint8_t { whole, truncated, unreadable };

std::string_view name_of(Condition condition);

struct Metric {
  std::string name;
  double value = 0;
};

/// A file, a folder or a set of shards.
struct RunCheckpoint {
  std::filesystem::path path;
  std::string format;
  std::string layout;
  Condition condition = Condition::whole;
  /// Why it is not whole.
  std::string problem;
  std::optional<std::int64_t> step;
  std::optional<std::int64_t> epoch;
  std::optional<Metric> metric;
  /// It is one of its run's saves, under the name that the trainer gave it.
  bool is_save = false;
  /// True of every copy of that save.
  bool is_best = false;
  bool is_last = false;
  bool has_optimizer = false;
  /// Bytes under several names count under the first.
  std::uint64_t bytes = 0;
  /// In the order of Role. They sum to `bytes`.
  std::array<std::uint64_t, 4> by_role{};
  /// Where it leads, if it is a symbolic link.
  std::filesystem::path link_to;
  /// An earlier checkpoint that is the same file, or whose every record has the same checksum.
  std::filesystem::path copy_of;
  /// In a Hugging Face cache, the branches and tags that name it.
  std::vector<std::string> refs;

  std::uint64_t bytes_of(Role role) const { return by_role.at(static_cast<std::size_t>(role)); }
};

/// What each would free by itself, and what all would together.
struct Reclaimable {
  std::uint64_t by_removing = 0;
  std::uint64_t by_stripping = 0;
  std::uint64_t by_linking = 0;
  std::uint64_t together = 0;
};

/// Of those checkpoints of a run that are whole, and no packs yet.
struct PackEstimate {
  std::uint64_t bytes = 0;
  std::uint64_t packed_bytes = 0;
};

/// The checkpoints of one model in one folder, or the revisions of a repository in a Hugging Face cache.
struct Run {
  std::filesystem::path path;
  /// Its saves, oldest first, and then whatever else lies with them.
  std::vector<RunCheckpoint> checkpoints;
  std::string metric;
  std::optional<bool> maximize;
  /// Positions in `checkpoints`.
  std::optional<std::size_t> best;
  std::optional<std::size_t> last;
  std::uint64_t bytes = 0;
  Reclaimable reclaimable;
  bool is_cache = false;
  /// What must be said, and with which flag, before any of it can be removed. Empty if nothing.
  std::string open_question;
  std::optional<PackEstimate> packing;
};

/// The runs and `other_bytes` sum to `bytes`.
struct DiskUsage {
  std::uint64_t bytes = 0;
  std::uint64_t other_bytes = 0;
  /// The part of `other_bytes` that is the size of the folders themselves.
  std::uint64_t folder_bytes = 0;
  Reclaimable reclaimable;
  std::vector<Run> runs;
  /// What could not be listed.
  std::vector<std::string> warnings;
};

/// Reads metadata only, on all cores, and goes on past what it cannot read.
DiskUsage disk_usage(std::span<const std::filesystem::path> paths, const RunOptions& options = {},
                     Progress& progress = Progress::unwatched());

/// Throws, blaming `folder`, if these saves of it show signs of a restart.
void refuse_two_runs(std::span<const std::filesystem::path> saves, const std::filesystem::path& folder,
                     Progress& progress = Progress::unwatched());

/// The `count` best saves of the run in `folder`, oldest first. Copies of one save count once.
std::vector<std::filesystem::path> best_checkpoints(const std::filesystem::path& folder, std::size_t count,
                                                    const RunOptions& options = {},
                                                    Progress& progress = Progress::unwatched());

/// With no `keep` rule, `strip` removes nothing. With neither, only what is never removed stays.
struct CleanOptions {
  RunOptions run;
  std::optional<std::size_t> keep_last;
  std::optional<std::size_t> keep_best;
  /// The first save at or after each multiple of so many steps.
  std::optional<std::int64_t> keep_every;
  /// Drop the optimizer state of the saves that stay, except the newest that can resume.
  bool strip = false;
};

enum class CleanAction : std::uint8_t { keep, strip, remove };

std::string_view name_of(CleanAction action);

struct CleanItem {
  RunCheckpoint checkpoint;
  CleanAction action = CleanAction::keep;
  /// Why it stays.
  std::vector<std::string> reasons;
  std::uint64_t freed_bytes = 0;
  /// It was read in full and has no fault, and the plan holds only while it stays so.
  bool is_verified = false;
  /// Differs once any of its files has changed.
  std::uint64_t stamp = 0;
};

struct CleanPlan {
  std::filesystem::path path;
  /// Every checkpoint below `path`.
  std::vector<CleanItem> items;
  std::uint64_t freed_bytes = 0;
  std::vector<std::string> warnings;
  bool is_carried_out = false;
  /// What clean() could not do. Those items have become `keep`.
  std::vector<std::string> failures;
};

/// Changes nothing. Reads in full the best and the newest of each run, since the rest goes on their word.
CleanPlan plan_clean(const std::filesystem::path& folder, const CleanOptions& options = {},
                     Progress& progress = Progress::unwatched());

/// Carries out a plan and returns what was done. Whatever has changed since the plan was made stays.
CleanPlan clean(CleanPlan plan, Progress& progress = Progress::unwatched());

struct TimelineOptions {
  RunOptions run;
  /// Read metadata only: steps, metrics and sizes.
  bool quick = false;
  /// Globs. If there are any, only the matching tensors are compared.
  std::vector<std::string> only;
};

struct TimelinePoint {
  RunCheckpoint checkpoint;
  /// For each of the timeline's modules, Movement::rel_l2 since the readable point before, or null.
  std::vector<std::optional<double>> movement;
  /// What verify() found.
  std::vector<std::string> faults;
};

/// Where something first went wrong.
struct TimelineEvent {
  std::size_t point = 0;
  std::string message;
};

struct Timeline {
  Run run;
  std::vector<std::string> modules;
  /// One for each step, oldest first.
  std::vector<TimelinePoint> points;
  std::optional<TimelineEvent> first_non_finite;
  std::optional<TimelineEvent> first_jump;
  std::vector<std::string> warnings;
};

/// Compares each save of the run in `folder` with the one before.
Timeline timeline(const std::filesystem::path& folder, const TimelineOptions& options = {},
                  Progress& progress = Progress::unwatched());

/// True of a folder that is better seen as runs than as one model. Reads only names.
bool is_folder_of_runs(const std::filesystem::path& path, Progress& progress = Progress::unwatched());

}  // namespace ckpt
