#include "pack/pack_format.h"

#include "ckpt/warning.h"
#include "converters/pack.h"
#include "pack/base_search.h"
#include "pack/damage.h"
#include "pack/opening.h"
#include "pack/packed_file.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// The files that it is really read from, which no output may replace.
Checkpoint with_files_of(const packs::Archive& archive, Checkpoint checkpoint) {
  checkpoint.source.files.push_back(archive.file().path());
  std::ranges::sort(checkpoint.source.files);
  checkpoint.source.files.erase(std::ranges::unique(checkpoint.source.files).begin(),
                                checkpoint.source.files.end());
  for (const InputFilePtr& base : archive.bases()) checkpoint.source.files.push_back(base->path());
  return checkpoint;
}

Checkpoint read_archive(const packs::ArchivePtr& archive, const std::string& inside,
                        const ReadOptions& options) {
  const Candidate contents = packs::candidate_inside(archive, inside);
  if (is_pack(contents)) throw Error(contents.path, "it holds another pack", Hint{"unpack it first"});
  return with_files_of(*archive, open_checkpoint(contents, options));
}

void refuse_truncated(const packs::Archive& archive) {
  if (archive.file().size() >= archive.index().pack_size) return;
  throw Truncated(
      archive.file().path(),
      "truncated after " + std::to_string(archive.file().size()) + " of its " +
          std::to_string(archive.index().pack_size) + " bytes",
      Hint{"copy it again, or save what is whole with `ckpt recover` or `ckpt unpack --skip-damaged`"});
}

/// True if a checkpoint can be read from it.
bool verify_archive(const packs::ArchivePtr& archive, Verification& result, Progress& progress) {
  packs::check_base_hashes(*archive, progress);
  const packs::Contents& contents = archive->contents();
  std::optional<ChecksumMismatch> mismatch;
  progress.begin("checking", contents.unpacked_bytes());
  try {
    for (const packs::Entry& entry : contents.entries) {
      if (entry.is_file() && archive->file().size() >= archive->index().pack_size)
        packs::restore(archive, entry, progress);
    }
  } catch (const ChecksumMismatch& error) {
    mismatch = error;
  }
  const packs::Damage damage = packs::find_damage(*archive, progress);
  if (!damage.is_sound) {
    result.faults.push_back(
        {damage.is_truncated ? "truncated" : "checksum", damage.paths, damage.describe(*archive)});
  } else if (mismatch) {
    result.faults.push_back({"checksum", {}, mismatch->cause()});
  }
  for (const packs::Entry& entry : contents.entries) result.tensors += entry.placements.size();
  result.checksummed = result.tensors;
  if (!result.faults.empty()) return false;
  try {
    read_archive(archive, "", {});
  } catch (const Error& error) {
    if (dynamic_cast<const Truncated*>(&error) || dynamic_cast<const ChecksumMismatch*>(&error)) return true;
    result.warnings.push_back(
        coded("unread", "its files are whole, but were not read as a checkpoint: " + error.cause()));
    return false;
  }
  return true;
}

}  // namespace

bool is_pack(const Candidate& candidate) {
  return candidate.file && packs::is_pack_file(*candidate.file, candidate.head);
}

Checkpoint read_pack(const Candidate& candidate, const ReadOptions& options) {
  const packs::ArchivePtr archive = packs::open_archive(candidate.file);
  refuse_truncated(*archive);
  return read_archive(archive, "", options);
}

Checkpoint open_pack(const fs::path& path, const fs::path& base, const ReadOptions& options) {
  const packs::Place place = packs::required_place(path);
  return read_archive(packs::open_archive(place.pack, base), place.inside, options);
}

std::optional<Candidate> candidate_in_pack(const fs::path& path) {
  const std::optional<packs::Place> place = packs::place_of(path);
  if (!place) return std::nullopt;
  return packs::candidate_inside(packs::open_archive(place->pack), place->inside);
}

bool is_packed(const fs::path& path) { return packs::place_of(path).has_value(); }

std::vector<fs::path> base_files_of(const fs::path& path) {
  std::vector<fs::path> paths;
  if (const std::optional<packs::Place> place = packs::place_of(path)) {
    const packs::ArchivePtr archive = packs::open_archive(place->pack);
    for (const InputFilePtr& file : archive->bases()) paths.push_back(file->path());
  }
  return paths;
}

std::optional<PackSummary> summarize_pack(const fs::path& path) {
  const std::optional<packs::Place> place = packs::place_of(path);
  if (!place) return std::nullopt;
  const packs::Contents contents = packs::read_index(*place->pack).contents;
  return PackSummary{place->pack->size(), contents.unpacked_bytes(), packs::report_of(contents.base)};
}

bool verify_pack(const fs::path& path, Verification& result, Progress& progress) {
  const std::optional<packs::Place> place = packs::place_of(path);
  if (!place || !place->inside.empty()) return true;
  Verification own{.format = "pack"};
  try {
    if (verify_archive(packs::open_archive(place->pack), own, progress)) return true;
  } catch (const Truncated& error) {
    own.faults.push_back({"truncated", {}, error.what()});
  } catch (const ChecksumMismatch& error) {
    own.faults.push_back({"checksum", {}, error.what()});
  }
  result = std::move(own);
  return false;
}

}  // namespace ckpt
