#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// Differs once the file at `path` has been changed or replaced. 0 if there is none.
std::uint64_t stamp_of(const std::filesystem::path& path);

/// The bytes of a file as they were when it was opened: a read fails once they have changed.
/// Nothing is mapped, so a file that shrinks gives an error instead of a signal.
class InputFile final : public Storage {
 public:
  explicit InputFile(std::filesystem::path path);
  /// A file that is stored inside another.
  InputFile(std::shared_ptr<const InputFile> whole, std::uint64_t start, std::uint64_t size);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() override;

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t stamp() const { return whole_ ? whole_->stamp() : stamp_; }
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override;

  /// Up to `count` bytes from the start.
  std::string head(std::size_t count) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const InputFile> whole_;
  int descriptor_ = -1;
  std::uint64_t start_ = 0;
  std::uint64_t size_ = 0;
  std::uint64_t stamp_ = 0;
};

using InputFilePtr = std::shared_ptr<const InputFile>;

inline InputFilePtr open_file(const std::filesystem::path& path) { return std::make_shared<InputFile>(path); }

/// A checkpoint with no values yet, whose source is this one file.
Checkpoint checkpoint_from(const InputFile& file, std::string format);

}  // namespace ckpt
