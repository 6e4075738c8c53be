#pragma once

#include "runs/series.h"

namespace ckpt {

/// All that lies in some trees, with every byte counted once.
struct Census {
  /// In the order of their paths.
  std::vector<Series> runs;
  std::uint64_t other_bytes = 0;
  std::uint64_t folder_bytes = 0;
  /// The files that a link leads to or that another checkpoint reads, each with the path of what needs it.
  std::map<FileId, std::string> needed;
  std::vector<DiskFile> leftovers;
  std::vector<std::string> problems;
};

/// Notes the base of `file`, if that is a pack. A pack that does not open is noted as needing nothing.
void note_pack_base(const DiskFile& file, std::map<FileId, std::string>& needed);

Census take_census(std::span<const std::filesystem::path> paths, const RunOptions& options,
                   Progress& progress);

/// The one run below `folder`, or else the one directly in it that has the most saves. Throws if that leaves
/// a choice.
Series only_run_in(const std::filesystem::path& folder, const RunOptions& options, Progress& progress);

/// Without what could be freed.
Run summary_of(const Series& series);

}  // namespace ckpt
