#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace ckpt {

/// Throws unless a file may be written at `target`.
void check_writable(const std::filesystem::path& target, bool overwrite);

/// A file that appears at its target whole, on commit(), or not at all. Where the file system allows, it has
/// no name until then, so even SIGKILL leaves nothing behind.
class OutputFile {
 public:
  /// With a `replaced_stamp`, commit() fails unless the target still has it.
  OutputFile(std::filesystem::path target, bool overwrite, std::uint64_t replaced_stamp = 0);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Any number of threads may write distinct ranges at once.
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void write(std::uint64_t offset, std::string_view bytes) const {
    write(offset, as_bytes(std::span(bytes)));
  }

  /// Reads back what has been written.
  void read(std::uint64_t offset, std::span<std::byte> out) const;

  /// Gives the file its size, and claims the space up front where it can, so that a full disk fails at once.
  void reserve(std::uint64_t size) const;
  /// Starts sending a finished range to the disk, so that commit() has little left to wait for.
  void start_flush(std::uint64_t offset, std::uint64_t size) const;
  /// Syncs the file and renames it to the target, whose owner, group and mode it takes over.
  void commit();

 private:
  [[noreturn]] void fail(std::string_view action) const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;  // empty while the file has no name
  bool overwrite_;
  std::uint64_t replaced_stamp_;
  int descriptor_ = -1;
};

}  // namespace ckpt
