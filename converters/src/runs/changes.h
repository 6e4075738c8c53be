#pragma once

#include "converters/runs.h"

namespace ckpt {

/// Drops a checkpoint's optimizer state where it lies, and returns the bytes that this frees. Its EMA and all
/// that records its step and its metric stay, and so does its time, by which the Trainer rotates its saves.
std::uint64_t strip_in_place(const std::filesystem::path& path, bool dry_run, Progress& progress);

/// Takes a folder out of sight first, so that an interruption leaves no half of it for a trainer to find.
void remove_checkpoint(const std::filesystem::path& path);

}  // namespace ckpt
