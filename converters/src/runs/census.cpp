#include "runs/census.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <numeric>

#include "ckpt/text.h"
#include "converters/pack.h"
#include "folder/file_roles.h"
#include "io/zip_reader.h"
#include "support/parallel.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// `refs/main` holds the name of a snapshot.
void read_refs(const std::string& repository, std::vector<Member>& snapshots) {
  const std::optional<DiskFile> refs = disk_file(fs::path(repository) / "refs");
  std::vector<std::string> told_by_the_listing;
  for (const DiskFile& ref : refs ? files_below(*refs, told_by_the_listing) : std::vector<DiskFile>()) {
    constexpr std::uint64_t longest = 256;
    std::string revision;
    if (ref.kind == DiskFile::Kind::file && ref.size <= longest) std::ifstream(ref.path) >> revision;
    const auto snapshot = std::ranges::find(snapshots, revision, &Member::name);
    if (snapshot != snapshots.end()) snapshot->shown.refs.push_back(ref.path.substr(refs->path.size() + 1));
  }
}

/// Gives each file to the first checkpoint that has a name for it.
class ByteCounter {
 public:
  explicit ByteCounter(Listing& listing) : listing_(listing) {}

  void count(Member& member) {
    RunCheckpoint& shown = member.shown;
    std::array<std::uint64_t, 4> by_file_name{};
    bool has_all = true;
    for (const DiskFile& file : member.place.files) {
      if (file.is_folder()) {
        listing_.add_other(file);
        continue;
      }
      const auto [owner, is_new] = file.names > 1 ? claim(file.id, shown) : std::pair(&shown, true);
      const std::uint64_t blob = file.is_link() && member.place.is_snapshot ? claim_blob(file) : 0;
      if (!is_new && member.place.files.size() == 1) shown.copy_of = owner->path;
      has_all = has_all && is_new && (!file.is_link() || blob > 0);
      by_file_name.at(static_cast<std::size_t>(file.is_link() ? Role::other : role_of(file))) +=
          is_new ? file.size : 0;
      by_file_name.at(static_cast<std::size_t>(role_of(file))) += blob;
    }
    shown.bytes = std::reduce(by_file_name.begin(), by_file_name.end());
    const std::uint64_t known = std::reduce(shown.by_role.begin(), shown.by_role.end() - 1);
    if (has_all && known <= shown.bytes) {
      shown.by_role.back() = shown.bytes - known;
    } else {
      shown.by_role = by_file_name;
    }
  }

  std::uint64_t unclaimed_bytes() const {
    std::uint64_t total = 0;
    for (const auto& [id, size] : listing_.shared) total += size;
    return total;
  }

 private:
  /// For a checkpoint that has only some of its files to itself.
  static Role role_of(const DiskFile& file) {
    const FileRole role = role_by_name(file.name());
    if (role == FileRole::optimizer) return Role::optimizer;
    return role == FileRole::other && may_hold_tensors(file.name()) ? Role::weights : Role::other;
  }

  std::pair<RunCheckpoint*, bool> claim(FileId id, RunCheckpoint& claimant) {
    listing_.shared.erase(id);
    const auto [slot, is_new] = owners_.try_emplace(id, &claimant);
    return {slot->second, is_new};
  }

  std::uint64_t claim_blob(const DiskFile& link) {
    const std::optional<DiskFile> blob = target_file(link.path);
    if (!blob || listing_.shared.erase(blob->id) == 0) return 0;
    return blob->size;
  }

  Listing& listing_;
  std::map<FileId, RunCheckpoint*> owners_;
};

/// Equal for two zip files whose every record has the same name, size and checksum. Null if unreadable.
std::optional<std::uint64_t> hash_of_zip_directory(const fs::path& path) {
  try {
    std::string records;
    for (const ZipEntry& entry : read_whole_zip_directory(open_file(path)))
      records += fmt::format("{} {} {}\n", entry.name, entry.size, entry.checksum);
    return std::hash<std::string>()(records);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void find_copies(std::vector<Series>& runs) {
  // No link reaches from one disk to another.
  std::map<std::array<std::uint64_t, 3>, std::vector<Member*>> alike;
  for (Series& series : runs) {
    for (Member& member : series.members) {
      const DiskFile& file = member.place.top();
      if (file.kind == DiskFile::Kind::file && member.shown.format == "torch-zip" && member.shown.bytes > 0)
        alike[{file.id.device, file.size, member.weights}].push_back(&member);
    }
  }
  std::vector<std::vector<Member*>> suspects;
  for (auto& [key, members] : alike) {
    if (members.size() > 1) suspects.push_back(std::move(members));
  }
  parallel_for(suspects.size(), [&](std::size_t index) {
    std::map<std::uint64_t, const Member*> originals;
    for (Member* member : suspects[index]) {
      const auto hash = hash_of_zip_directory(member->shown.path);
      const Member* original = hash ? originals.try_emplace(*hash, member).first->second : member;
      if (original != member) member->shown.copy_of = original->shown.path;
    }
  });
}

std::vector<std::optional<Member>> read_members(std::span<const Place> places, const RunOptions& options,
                                                Progress& progress) {
  const auto bytes_of = [](const Place& place) {
    return std::transform_reduce(place.files.begin(), place.files.end(), std::uint64_t{0}, std::plus(),
                                 [](const DiskFile& file) { return file.size; });
  };
  progress.begin("reading", std::transform_reduce(places.begin(), places.end(), std::uint64_t{0}, std::plus(),
                                                  bytes_of));
  std::vector<std::optional<Member>> members(places.size());
  parallel_for(places.size(), [&](std::size_t index) {
    members[index] = read_member(places[index], options);
    progress.advance(bytes_of(places[index]));
  });
  return members;
}

std::ptrdiff_t count_saves(const Series& series) {
  return std::ranges::count_if(series.members, [](const Member& member) { return member.shown.is_save; });
}

}  // namespace

void note_pack_base(const DiskFile& file, std::map<FileId, std::string>& needed) {
  try {
    for (const fs::path& path : base_files_of(file.path))
      if (const auto base = target_file(path)) needed.emplace(base->id, file.path);
  } catch (const Error&) {
    return;
  }
}

Census take_census(std::span<const fs::path> paths, const RunOptions& options, Progress& progress) {
  Listing listing = list_trees(paths, progress);
  std::map<fs::path, std::vector<Member>> by_folder;
  for (std::size_t index = 0;
       std::optional<Member>& member : read_members(listing.places, options, progress)) {
    const Place& place = listing.places[index++];
    for (const DiskFile& file : place.files)
      if (file.path.ends_with(".ckpack")) note_pack_base(file, listing.link_targets);
    if (member) {
      for (const FileId id : member->needs) listing.link_targets.emplace(id, place.top().path);
      by_folder[place.run].push_back(std::move(*member));
    } else {
      for (const DiskFile& file : place.files) listing.add_other(file);
    }
  }
  Census census{.needed = std::move(listing.link_targets),
                .leftovers = std::move(listing.leftovers),
                .problems = std::move(listing.problems)};
  for (auto& [folder, members] : by_folder) {
    if (members.front().place.is_snapshot) read_refs(folder.string(), members);
    std::ranges::move(group_into_series(folder.string(), std::move(members), options),
                      std::back_inserter(census.runs));
  }
  if (!options.metric.empty() && std::ranges::all_of(census.runs, &std::string::empty, &Series::metric)) {
    throw Error(paths.front(), "no save in it records the metric " + options.metric,
                Hint{"`ckpt config --all` lists the values that a checkpoint holds"});
  }
  ByteCounter counter(listing);
  for (Series& series : census.runs) {
    for (Member& member : series.members) counter.count(member);
  }
  census.other_bytes = listing.other_bytes + counter.unclaimed_bytes();
  census.folder_bytes = listing.folder_bytes;
  find_copies(census.runs);
  return census;
}

Series only_run_in(const fs::path& folder, const RunOptions& options, Progress& progress) {
  if (const auto top = target_file(folder); top && !top->is_folder())
    throw Error(folder, "it is a file, and a run is a folder of checkpoints");
  std::vector<Series> runs = take_census({&folder, 1}, options, progress).runs;
  std::erase_if(runs, [](const Series& series) { return count_saves(series) == 0; });
  if (runs.empty())
    throw Error(folder, "it holds no saves of a training run", Hint{"`ckpt du` shows what it holds"});
  std::error_code ignored;
  const bool leads =
      runs.size() == 1 || (fs::equivalent(runs[0].path, folder, ignored) &&
                           (runs[1].path != runs[0].path || count_saves(runs[1]) < count_saves(runs[0])));
  if (leads) return std::move(runs.front());
  std::vector<std::string> names;
  names.reserve(runs.size());
  for (const Series& series : runs) names.push_back(series.members.front().shown.path.string());
  throw Error(
      folder,
      fmt::format("it holds {}, which begin with {}", format_count(runs.size(), "run"), list_some(names)),
      Hint{"name the folder of one"});
}

Run summary_of(const Series& series) {
  Run run{.path = series.path,
          .metric = series.metric,
          .maximize = series.maximize,
          .best = series.best,
          .last = series.last,
          .is_cache = series.is_cache};
  for (const Member& member : series.members) {
    run.checkpoints.push_back(member.shown);
    run.bytes += member.shown.bytes;
  }
  if (const std::optional<Error>& doubt = series.unordered ? series.unordered : series.undirected)
    run.open_question = doubt->cause() + "; " + doubt->hint();
  return run;
}

}  // namespace ckpt
