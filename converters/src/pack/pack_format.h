#pragma once

// A pack as one of the formats. It is read as the checkpoint that it holds, and keeps that one's format and
// size.

#include "container/format.h"
#include "converters/verify.h"

namespace ckpt {

bool is_pack(const Candidate& candidate);
Checkpoint read_pack(const Candidate& candidate, const ReadOptions& options);

/// For a path that goes on into a pack. Null for any other.
std::optional<Candidate> candidate_in_pack(const std::filesystem::path& path);

/// True if `path` names a pack or leads into one.
bool is_packed(const std::filesystem::path& path);

/// Checks the pack at `path` against its checksums and hashes. Returns whether a checkpoint can then be read
/// from it, which is also so if `path` is no pack.
bool verify_pack(const std::filesystem::path& path, Verification& result, Progress& progress);

}  // namespace ckpt
