#pragma once

#include <cstdint>
#include <filesystem>

namespace ckpt::train {

/// Writes lines such as `0-0 1-2` as fairseq does, each as its numbers in a row. Returns how many there are.
std::int64_t binarize_alignments(const std::filesystem::path& text, const std::filesystem::path& prefix);

}  // namespace ckpt::train
