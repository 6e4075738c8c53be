#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "ckpt/checkpoint.h"
#include "io/local_file.h"
#include "model/origin.h"

namespace ckpt {

/// Bytes with a name. Readers take these, so they work alike wherever the bytes lie.
class InputFile final : public PassThrough {
 public:
  /// A LocalFile.
  explicit InputFile(const std::filesystem::path& path);
  /// Bytes in memory, an archive's member, or any other storage. `path` is only what messages call them.
  InputFile(std::filesystem::path path, StoragePtr bytes)
      : path_(std::move(path)), bytes_(std::move(bytes)), size_(bytes_->size()) {}
  /// A range of another file.
  InputFile(const std::shared_ptr<const InputFile>& whole, std::uint64_t start, std::uint64_t size);

  const std::filesystem::path& path() const { return path_; }
  /// As stamp_of() gave it when the file was opened. 0 for what is no local file.
  std::uint64_t stamp() const { return stamp_; }
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override;
  std::uint64_t stored_size() const override { return bytes_->stored_size(); }
  void verify() const override { bytes_->verify(); }
  Origin passed_on() const override { return {bytes_.get()}; }

  /// Up to `count` bytes from the start.
  std::string head(std::size_t count) const;

 private:
  std::filesystem::path path_;
  StoragePtr bytes_;
  std::uint64_t size_ = 0;
  std::uint64_t stamp_ = 0;
};

using InputFilePtr = std::shared_ptr<const InputFile>;

inline InputFilePtr open_file(const std::filesystem::path& path) { return std::make_shared<InputFile>(path); }

/// A checkpoint with no values yet, whose source is this one file.
Checkpoint checkpoint_from(const InputFile& file, std::string format);

}  // namespace ckpt
