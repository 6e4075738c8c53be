// The only two ways in which `clean` changes a disk.

#include "runs/changes.h"

#include <algorithm>
#include <ranges>

#include "converters/formats.h"
#include "io/destination.h"
#include "runs/member.h"
#include "runs/save_names.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

std::vector<DiskFile> all_files_of(const fs::path& path) {
  std::vector<std::string> problems;
  std::vector<DiskFile> files = files_of_checkpoint(path, problems);
  if (!problems.empty()) throw Error(problems.front());
  return files;
}

/// One by one, and never a folder that has anything else in it.
void remove_files(std::span<const DiskFile> files) {
  for (const DiskFile& file : files | std::views::reverse) {
    std::error_code error;
    fs::remove(file.path, error);
    if (error) throw Error(file.path, "cannot remove it: " + error.message());
  }
}

/// The optimizer's files, with any subfolder that holds nothing else.
std::vector<DiskFile> files_to_strip(const Checkpoint& checkpoint) {
  std::set<std::string> doomed;
  for (const std::string& name : optimizer_files_of(checkpoint))
    doomed.insert((checkpoint.source.path / name).string());
  std::vector<DiskFile> files = all_files_of(checkpoint.source.path);
  std::set<std::string> emptied;
  std::set<std::string> occupied;
  for (const DiskFile& file : files | std::views::reverse) {
    if (emptied.contains(file.path) && !occupied.contains(file.path)) doomed.insert(file.path);
    (doomed.contains(file.path) ? emptied : occupied).insert(folder_of(file.path).string());
  }
  std::erase_if(files, [&](const DiskFile& file) { return !doomed.contains(file.path); });
  return files;
}

/// Moves all of them into a new folder, or else none.
void gather_shards(std::span<const DiskFile> shards, const fs::path& folder) {
  std::error_code error;
  fs::create_directory(folder, error);
  std::size_t moved = 0;
  while (!error && moved < shards.size()) {
    fs::rename(shards[moved].path, folder / shards[moved].name(), error);
    moved += error ? 0 : 1;
  }
  if (!error) return;
  std::error_code ignored;
  for (const DiskFile& shard : shards.first(moved)) fs::rename(folder / shard.name(), shard.path, ignored);
  fs::remove(folder, ignored);
  throw Error(shards[moved].path, "cannot remove it: " + error.message());
}

}  // namespace

std::uint64_t strip_in_place(const fs::path& path, bool dry_run, Progress& progress) {
  std::error_code ignored;
  const fs::file_time_type saved_at = fs::last_write_time(path, ignored);
  const Checkpoint checkpoint = open_checkpoint(path);
  // For a folder too, since it refuses where the model cannot be had without the optimizer's state.
  Rewrite draft = rewrite(checkpoint, {.drop_optimizer = true}, progress);
  std::uint64_t freed = 0;
  if (checkpoint.source.folder.empty()) {
    if (!draft.warnings.empty()) throw Error(path, "it would change: " + draft.warnings.front());
    const SaveReport report = save(std::move(draft), path, {.in_place = true, .dry_run = dry_run}, progress);
    freed = report.input_bytes - std::min(report.input_bytes, report.output_bytes);
  } else {
    const std::vector<DiskFile> files = files_to_strip(checkpoint);
    for (const DiskFile& file : files) freed += file.size;
    if (!dry_run) remove_files(files);
  }
  if (!dry_run) fs::last_write_time(path, saved_at, ignored);
  return freed;
}

void remove_checkpoint(const fs::path& path) {
  const std::string name = path.filename().string();
  fs::path doomed = path;
  if (std::error_code error; fs::is_directory(fs::symlink_status(path, error)) && !is_removal_name(name)) {
    doomed.replace_filename(removal_name_for(name));
    fs::rename(path, doomed, error);
    if (error) throw Error(path, "cannot remove it: " + error.message());
  } else if (const std::vector<DiskFile> files = all_files_of(path); !disk_file(path) && !files.empty()) {
    gather_shards(files, doomed.replace_filename(removal_name_for(name)));
  }
  remove_files(all_files_of(doomed));
}

}  // namespace ckpt
