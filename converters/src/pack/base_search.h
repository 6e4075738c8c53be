#pragma once

#include "converters/pack.h"
#include "pack/archive.h"

namespace ckpt::packs {

/// What a pack at `output` records of the place of its base.
Base locate_base(const std::filesystem::path& base, const std::filesystem::path& output);

/// The base's files, told by their sizes and fingerprints: at `given`, or if that is empty, wherever they are
/// found.
std::vector<InputFilePtr> find_base(const std::filesystem::path& pack, const Base& base,
                                    const std::filesystem::path& given);

/// Reads all of the base's files, of which finding them has seen only samples.
void check_base_hashes(const Archive& archive, Progress& progress);

/// Null if it has no files.
std::optional<PackBase> report_of(const Base& base);

}  // namespace ckpt::packs
