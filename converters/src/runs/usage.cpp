#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "converters/pack.h"
#include "runs/retention.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// What `clean` would find if every save were sound. Nothing goes where it would refuse.
std::vector<Verdict> foresee(const Series& series, const CleanOptions& options, const Census& census) {
  if (obstacle_to_cleaning(series, options)) return std::vector(series.members.size(), Verdict{{"refused"}});
  return judge(series, options, {census.needed, {}, [](const Member&) { return true; }});
}

Reclaimable reclaimable_in(const Series& series, const Census& census, FreedBytes& freed) {
  const std::vector<Verdict> removing = foresee(series, {}, census);
  const std::vector<Verdict> stripping = foresee(series, {.strip = true}, census);
  std::set<fs::path> changed;
  Reclaimable total;
  for (std::size_t index = 0; index < series.members.size(); ++index) {
    const Member& member = series.members[index];
    const RunCheckpoint& shown = member.shown;
    const bool is_detached = series.is_cache && shown.refs.empty() && series.last;
    const bool is_removed = is_detached || !removing[index].is_kept();
    const std::uint64_t by_removing = is_detached  ? shown.bytes
                                      : is_removed ? freed.by_removing(member.place.files)
                                                   : 0;
    const std::uint64_t by_stripping = stripping[index].may_be_stripped ? member.strippable_bytes : 0;
    const std::uint64_t by_linking = shown.copy_of.empty() || member.place.top().names > 1 ? 0 : shown.bytes;
    total.by_removing += by_removing;
    total.by_stripping += by_stripping;
    total.by_linking += by_linking;
    // A link needs its original as it is. One in another run is not counted on.
    const bool has_original =
        shown.copy_of.parent_path() == shown.path.parent_path() && !changed.contains(shown.copy_of);
    total.together += is_removed ? by_removing : std::max(by_stripping, has_original ? by_linking : 0);
    if (is_removed || by_stripping > 0) changed.insert(shown.path);
  }
  total.together = std::max({total.together, total.by_removing, total.by_stripping, total.by_linking});
  return total;
}

void estimate_packing(Run& run, std::vector<std::string>& warnings, Progress& progress) {
  PackEstimate estimate;
  std::vector<fs::path> paths;
  try {
    for (const RunCheckpoint& checkpoint : run.checkpoints) {
      if (checkpoint.condition != Condition::whole || !checkpoint.link_to.empty() ||
          summarize_pack(checkpoint.path))
        continue;
      paths.push_back(checkpoint.path);
      estimate.bytes += checkpoint.bytes;
    }
    if (paths.empty()) return;
    estimate.packed_bytes = estimate_packed_bytes(run.path, paths, progress);
    run.packing = estimate;
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    warnings.push_back(coded("unread", error.what()));
  }
}

}  // namespace

std::string_view name_of(Condition condition) {
  constexpr std::array<std::string_view, 3> names = {"whole", "truncated", "unreadable"};
  return names.at(static_cast<std::size_t>(condition));
}

DiskUsage disk_usage(std::span<const fs::path> paths, const RunOptions& options, Progress& progress) {
  const Census census = take_census(paths, options, progress);
  DiskUsage usage{
      .bytes = census.other_bytes, .other_bytes = census.other_bytes, .folder_bytes = census.folder_bytes};
  for (const std::string& problem : census.problems) usage.warnings.push_back(coded("unread", problem));
  FreedBytes freed;
  for (const Series& series : census.runs) {
    Run& run = usage.runs.emplace_back(summary_of(series));
    run.reclaimable = reclaimable_in(series, census, freed);
    if (options.estimate_packing) estimate_packing(run, usage.warnings, progress);
    usage.bytes += run.bytes;
    for (const auto way : {&Reclaimable::by_removing, &Reclaimable::by_stripping, &Reclaimable::by_linking,
                           &Reclaimable::together})
      usage.reclaimable.*way += run.reclaimable.*way;
  }
  return usage;
}

void refuse_two_runs(std::span<const fs::path> saves, const fs::path& folder, Progress& progress) {
  for (const Series& series : take_census(saves, {}, progress).runs) {
    if (series.sign_of_two_runs)
      throw Error(folder, "it may hold two runs: " + *series.sign_of_two_runs,
                  Hint{"name the checkpoints to average"});
  }
}

std::vector<fs::path> best_checkpoints(const fs::path& folder, std::size_t count, const RunOptions& options,
                                       Progress& progress) {
  const Series series = only_run_in(folder, options, progress);
  if (series.metric.empty())
    throw Error(folder, "its checkpoints record no metric for --best", Hint{"name one with --metric"});
  if (series.undirected) throw Error(*series.undirected);
  if (series.ranking.size() < count) {
    throw Error(folder, fmt::format("it holds {} with a value of {}, and --best asks for {}",
                                    format_count(series.ranking.size(), "save"), series.metric, count));
  }
  std::vector<std::size_t> chosen = series.ranking;
  chosen.resize(count);
  std::ranges::sort(chosen);
  std::vector<fs::path> paths;
  paths.reserve(count);
  for (const std::size_t index : chosen) paths.push_back(series.members[index].shown.path);
  return paths;
}

}  // namespace ckpt
