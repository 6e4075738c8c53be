#include "io/output_tree.h"

#include <algorithm>

#include "io/destination.h"
#include "io/input_file.h"
#include "io/payloads.h"
#include "io/tree_commit.h"
#include "model/storages.h"
#include "support/limits.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> names_of(std::span<const PlannedFile> files) {
  std::vector<std::string> names;
  for (const PlannedFile& file : files) names.push_back(file.name);
  return names;
}

/// A config or tokenizer that stays the same need not be replaced, which often spares the folder a swap.
bool is_written_already(const PlannedFile& file, const fs::path& path) {
  constexpr std::uint64_t largest_compared = 64 << 20;
  std::error_code ignored;
  if (file.pieces.size() != 1 || file.size() > largest_compared ||
      fs::file_size(path, ignored) != file.size())
    return false;
  const std::string bytes = read_bytes(*file.pieces.front(), 0, file.size());
  return bytes == open_file(path)->head(bytes.size());
}

}  // namespace

std::uint64_t PlannedFile::size() const {
  std::uint64_t total = written_bytes;
  for (const StoragePtr& piece : pieces) total = checked_add(total, piece->size());
  return total;
}

void write_file(const PlannedFile& file, const fs::path& path, const WriteOptions& options,
                Progress& progress) {
  OutputFile output(path, options.overwrite, options.replaced_stamp);
  output.reserve(file.size());
  std::vector<Payload> payloads;
  payloads.reserve(file.pieces.size());
  for (std::uint64_t offset = 0; const StoragePtr& piece : file.pieces) {
    payloads.push_back({offset, piece});
    offset += piece->size();
  }
  write_payloads(output, payloads, progress);
  progress.begin_sync();
  output.commit();
}

void check_folder_writable(const fs::path& folder, bool overwrite) {
  if (folder.empty()) throw Error("the output path is empty");
  const fs::path path = resolved_folder(folder);
  std::error_code error;
  if (!fs::exists(path, error)) return check_writable(folder.has_filename() ? folder : path, overwrite);
  if (!fs::is_directory(path, error))
    throw Error(folder, "it is a file, and this output is a folder", Hint{"give another path"});
  refuse_store(folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    // A fresh disk has the one, and a killed run leaves the other.
    const std::string name = entry.path().filename().string();
    if (!overwrite && name != "lost+found" && !is_temporary_name(name))
      throw Error(folder, "it already exists", Hint{"add --force to replace the model in it"});
  }
  if (error) throw Error(folder, "cannot read it: " + error.message());
}

std::vector<fs::path> files_replaced_by(std::span<const PlannedFile> files, const fs::path& folder,
                                        const TreeOptions& options) {
  std::vector<fs::path> paths;
  for (const auto& [name, stamp] : find_old_output(folder, names_of(files), options).stamps)
    paths.push_back(folder / name);
  return paths;
}

void write_tree(std::span<const PlannedFile> files, const fs::path& folder, const TreeOptions& options,
                Progress& progress) {
  std::vector<std::string> names = names_of(files);
  OldOutput old = find_old_output(folder, names, options);
  std::vector<const PlannedFile*> changed;
  std::vector<std::string> changed_names;
  std::uint64_t bytes = 0;
  for (const PlannedFile& file : files) {
    if (!options.index_for && is_written_already(file, folder / file.name)) continue;
    changed.push_back(&file);
    changed_names.push_back(file.name);
    bytes = checked_add(bytes, file.size());
  }
  const fs::path real = resolved_folder(folder);
  std::error_code ignored;
  check_room(fs::exists(real, ignored) ? real : real.parent_path(), bytes,
             options.shares_folder ? folder / names.back() : folder);

  TreeCommit commit(folder, std::move(names), std::move(changed_names), options, std::move(old));
  commit.stage([&](const fs::path& staging) {
    for (const PlannedFile* file : changed) {
      const fs::path path = staging / file->name;
      file->write ? file->write(path) : write_file(*file, path, {}, progress);
    }
  });
  commit.commit(progress);
}

void write_tree(std::span<const std::string> names, const fs::path& folder, const TreeOptions& options,
                const std::function<void(const fs::path&)>& fill) {
  const std::vector<std::string> all(names.begin(), names.end());
  TreeCommit commit(folder, all, all, options, find_old_output(folder, names, options));
  commit.stage(fill);
  commit.commit(Progress::unwatched());
}

}  // namespace ckpt
