#pragma once

#include "pack/archive.h"

namespace ckpt::packs {

/// An output goes to the disk in steps as it grows, so that committing it has little left to wait for.
inline constexpr std::uint64_t flush_step = 8 << 20;

/// The bytes of one of the archive's files, decoded as they are read. Its errors name the tensor that is
/// lost.
StoragePtr packed_file(const ArchivePtr& archive, const Entry& entry);

/// Decodes all of a file on all cores, and throws unless it has its hash. `take` gets each piece with its
/// offset, on any thread.
void restore(const ArchivePtr& archive, const Entry& entry, Progress& progress,
             const std::function<void(std::uint64_t, Bytes)>& take = {});

}  // namespace ckpt::packs
