#pragma once

#include "io/output_file.h"
#include "pack/plan.h"

namespace ckpt::packs {

/// As PackPart has them.
inline constexpr std::array part_codes = {"alone", "earlier", "base", "other"};

inline std::size_t part_of(const Stream& stream) {
  return stream.element == Element::bytes ? part_codes.size() - 1 : stream.reference.index();
}

struct Sizes {
  /// Of both headers and both indexes.
  std::uint64_t index = 0;
  /// What the streams of each part take.
  std::array<std::uint64_t, part_codes.size()> parts{};
  bool is_estimate = false;

  std::uint64_t& of(const Stream& stream) { return parts.at(part_of(stream)); }
};

/// Codes the plan into `output`, and then decodes all that is there. `path` is what messages call it.
Sizes write_pack(Plan& plan, const OutputFile& output, const std::filesystem::path& path, Progress& progress);

/// Codes a sample of the chunks, or all if they are few.
Sizes estimate_sizes(const Plan& plan, Progress& progress);

}  // namespace ckpt::packs
