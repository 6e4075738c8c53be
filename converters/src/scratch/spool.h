#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ckpt/tensor.h"
#include "scratch/scratch_file.h"

namespace ckpt {

/// Throws if `size` bytes are past `limit`.
void check_scratch_limit(std::uint64_t size, std::uint64_t limit);

/// Keeps a stream, so that it can be read in any order once it is whole. A short one stays in memory.
class Spool final : public Storage {
 public:
  explicit Spool(std::uint64_t limit) : limit_(limit) {}

  void append(std::string_view bytes);
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override;

 private:
  std::uint64_t limit_;
  std::uint64_t size_ = 0;
  std::string memory_;
  std::optional<ScratchFile> file_;
};

}  // namespace ckpt
