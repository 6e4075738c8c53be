#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ckpt {

/// A sparse file with no name, in $TMPDIR or else /var/tmp. However the process ends, nothing is left of it.
class ScratchFile {
 public:
  ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  void write(std::uint64_t offset, std::string_view bytes) const;
  void read(std::uint64_t offset, std::span<std::byte> out) const;
  /// Gives a range's room back to the disk.
  void release(std::uint64_t offset, std::uint64_t size) const;

 private:
  int descriptor_;
};

/// $CKPT_SCRATCH_LIMIT, if it is set.
std::optional<std::uint64_t> chosen_scratch_limit();
/// What one input may hold in scratch files: that, or else half of what would be free without its `held`
/// bytes.
std::uint64_t scratch_limit(std::uint64_t held = 0);

}  // namespace ckpt
