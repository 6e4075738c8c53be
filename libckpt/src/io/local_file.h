#pragma once

#include <cstdint>
#include <filesystem>

#include "ckpt/tensor.h"

namespace ckpt {

/// Differs once the file at `path` has been changed or replaced. 0 if there is none.
std::uint64_t stamp_of(const std::filesystem::path& path);

/// The bytes of a file as they were when it was opened: a read fails once they have changed.
/// Nothing is mapped, so a file that shrinks gives an error instead of a signal.
///
/// Any number may exist. Once they hold half of the descriptors that the process may have, further ones open
/// their file anew for each read.
class LocalFile final : public Storage {
 public:
  explicit LocalFile(std::filesystem::path path);
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile() override;

  std::uint64_t stamp() const { return stamp_; }
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override;

 private:
  void fetch(std::uint64_t offset, std::span<std::byte> out) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::uint64_t serial_number_;
  std::uint64_t size_ = 0;
  std::uint64_t stamp_ = 0;
};

}  // namespace ckpt
