#include "output_files.h"

#include <list>

#include "io/payloads.h"
#include "output_folder.h"
#include "support/limits.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

std::uint64_t size_of(std::span<const PlannedFile> files) {
  std::uint64_t total = 0;
  for (const PlannedFile& file : files) {
    for (const StoragePtr& piece : file.pieces) total = checked_add(total, piece->size());
  }
  return total;
}

/// Writes and syncs them all, so that only their renames are left.
std::list<OutputFile> stage(std::span<const PlannedFile> files, const fs::path& folder, const WriteJob& job) {
  const WriteOptions options = job.file_options();
  std::list<OutputFile> outputs;
  for (const PlannedFile& file : files) {
    outputs.emplace_back(folder / file.name, options.overwrite, options.replaced_stamp)
        .reserve(size_of({&file, 1}));
    std::vector<Payload> payloads;
    for (std::uint64_t offset = 0; const StoragePtr& piece : file.pieces) {
      payloads.push_back({offset, piece});
      offset += piece->size();
    }
    write_payloads(outputs.back(), payloads, job.progress);
  }
  job.progress.begin("syncing", 0);
  for (OutputFile& output : outputs) output.stage();
  return outputs;
}

/// Removes the files that it names, unless it is cleared first.
struct Leftovers {
  std::vector<fs::path> paths;

  ~Leftovers() {
    std::error_code ignored;
    for (const fs::path& path : paths) fs::remove(path, ignored);
  }
};

void commit_new(const std::vector<PlannedFile>& files, std::list<OutputFile>& outputs,
                const fs::path& folder) {
  Leftovers created;
  for (auto file = files.begin(); OutputFile& output : outputs) {
    const fs::path path = folder / file++->name;
    const bool is_new = stamp_of(path) == 0;
    output.commit();
    if (is_new) created.paths.push_back(path);
  }
  created.paths.clear();
}

/// Shards cannot all be renamed in one step. Meanwhile, an interim index leads to the new ones by second
/// names.
void commit_over_old(const FileSet& set, std::list<OutputFile>& outputs, const fs::path& folder,
                     const WriteJob& job) {
  Leftovers links;
  std::vector<std::string> names;
  for (auto output = outputs.begin(); const PlannedFile& shard : set.files) {
    const fs::path link = temporary_name_for(folder / shard.name);
    std::error_code error;
    fs::create_hard_link(output++->stage(), link, error);
    if (error) {
      throw Error(job.path, "cannot replace its shards in one step: " + error.message() +
                                "; nothing was changed, so write them under another name");
    }
    links.paths.push_back(link);
    names.push_back(link.filename().string());
  }
  const PlannedFile interim = set.index_for(names);
  stage({&interim, 1}, folder, job).front().commit();
  try {
    for (OutputFile& output : outputs) output.commit();
  } catch (const Error&) {
    links.paths.clear();
    throw Error(job.path,
                "cannot give the shards their final names; the new weights are whole, in the hidden files "
                "that this index lists");
  }
}

}  // namespace

std::vector<PlannedFile> FileSet::all() const {
  std::vector<PlannedFile> result = files;
  std::vector<std::string> names;
  for (const PlannedFile& file : files) names.push_back(file.name);
  if (index_for) result.push_back(index_for(names));
  return result;
}

std::uint64_t write_files(const FileSet& set, const fs::path& folder, const WriteJob& job) {
  const std::vector<PlannedFile> files = set.all();
  const std::uint64_t size = size_of(files);
  if (job.options.dry_run) return size;
  std::list<OutputFile> outputs = stage(files, folder, job);
  if (set.index_for && stamp_of(folder / files.back().name) != 0) {
    commit_over_old(set, outputs, folder, job);
  } else {
    commit_new(files, outputs, folder);
  }
  return size;
}

std::uint64_t write_folder(const std::vector<PlannedFile>& files, const WriteJob& job) {
  const std::uint64_t size = size_of(files);
  if (job.options.dry_run) return size;
  OutputFolder folder(job.path, job.options.overwrite);
  try {
    for (OutputFile& output : stage(files, folder.staging(), job)) output.commit();
  } catch (const Error& error) {
    // The hidden folder means nothing to whoever reads the message.
    const std::string_view message = error.what();
    const std::string staging = folder.staging().string() + '/';
    if (!message.starts_with(staging)) throw;
    throw Error(job.path, std::string(message.substr(staging.size())));
  }
  folder.commit();
  return size;
}

}  // namespace ckpt
