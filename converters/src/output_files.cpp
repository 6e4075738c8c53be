#include "output_files.h"

#include <list>

#include "io/payloads.h"
#include "output_folder.h"
#include "support/limits.h"

namespace ckpt {

std::uint64_t write_files(const std::vector<PlannedFile>& files, const std::filesystem::path& folder,
                          const WriteJob& job) {
  const WriteOptions options = job.file_options();
  std::list<OutputFile> outputs;
  std::uint64_t total = 0;
  for (const PlannedFile& file : files) {
    std::vector<Payload> payloads;
    std::uint64_t size = 0;
    for (const StoragePtr& piece : file.pieces) {
      payloads.push_back({size, piece});
      size = checked_add(size, piece->size());
    }
    total = checked_add(total, size);
    if (options.dry_run) continue;
    outputs.emplace_back(folder / file.name, options.overwrite).reserve(size);
    write_payloads(outputs.back(), payloads, job.progress);
  }
  job.progress.begin("syncing", 0);
  for (OutputFile& output : outputs) output.commit();
  return total;
}

std::uint64_t write_folder(const std::vector<PlannedFile>& files, const WriteJob& job) {
  if (job.options.dry_run) return write_files(files, job.path, job);
  OutputFolder folder(job.path, job.options.overwrite);
  const std::uint64_t total = write_files(files, folder.staging(), job);
  folder.commit();
  return total;
}

}  // namespace ckpt
