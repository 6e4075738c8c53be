#include "io/checked_storage.h"

#include <fmt/format.h>

#include <atomic>
#include <map>
#include <mutex>

#include "io/zip_reader.h"
#include "model/storages.h"
#include "support/chunks.h"
#include "support/crc32.h"

namespace ckpt {
namespace {

[[noreturn]] void refuse_entry(const InputFile& file, const std::string& name) {
  throw ChecksumMismatch(
      file.path(),
      fmt::format("entry {} fails its checksum, so its bytes have changed since it was written", name),
      Hint{"copy or download the file again"});
}

/// From the local header, which ends there and is found even in an archive that has lost its directory.
std::string entry_name_at(const InputFilePtr& file, std::uint64_t offset) {
  const std::uint64_t reach = std::min<std::uint64_t>(offset, 4096);
  const std::string before = read_bytes(*file, offset - reach, reach);
  if (const std::size_t start = before.rfind("PK\x03\x04"); start != before.npos) {
    if (const auto name = first_zip_name(std::string_view(before).substr(start)); !name.empty())
      return std::string(name);
  }
  return fmt::format("at byte {}", offset);
}

/// Checks only the reads that take all of it.
class SmallCheckedStorage final : public PassThrough {
 public:
  SmallCheckedStorage(InputFilePtr file, std::uint64_t offset, std::uint16_t size, std::uint32_t checksum,
                      bool enforce)
      : file_(std::move(file)),
        offset_(offset),
        checksum_(checksum),
        size_(size),
        is_trusted_(!enforce || size == 0) {}

  std::uint64_t size() const override { return size_; }
  Origin passed_on() const override { return {file_.get(), offset_}; }
  std::optional<std::uint32_t> declared_checksum() const override { return checksum_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    file_->read(offset_ + offset, out);
    if (is_trusted_ || out.size() < size_) return;
    Crc32 sum;
    sum.add(out);
    if (sum.value != checksum_) refuse_entry(*file_, entry_name_at(file_, offset_));
    is_trusted_ = true;
  }

  void verify() const override {
    if (!is_trusted_) read(0, Scratch().bytes(size_));
  }

 private:
  InputFilePtr file_;
  std::uint64_t offset_;
  std::uint32_t checksum_;
  std::uint16_t size_;
  mutable std::atomic<bool> is_trusted_;
};

class CheckedStorage final : public PassThrough {
 public:
  CheckedStorage(StoragePtr bytes, std::uint32_t checksum, bool enforce, InputFilePtr file, std::string name)
      : bytes_(std::move(bytes)),
        file_(std::move(file)),
        name_(std::move(name)),
        checksum_(checksum),
        enforce_(enforce) {}

  std::uint64_t size() const override { return bytes_->size(); }
  Origin passed_on() const override { return {bytes_.get()}; }
  std::uint64_t stored_size() const override { return bytes_->stored_size(); }
  std::optional<std::uint32_t> declared_checksum() const override { return checksum_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    bytes_->read(offset, out);
    if (enforce_ && !out.empty() && is_wanted(offset, out.size())) record(offset, out);
  }

  void verify() const override {
    if (!enforce_) return;
    const std::lock_guard lock(mutex_);
    const Scratch scratch;
    for (std::uint64_t next = summed_prefix(); next < size(); next = summed_prefix()) {
      const auto following = runs_.upper_bound(next);
      const std::uint64_t gap = (following == runs_.end() ? size() : following->first) - next;
      const auto block = scratch.bytes(std::min<std::uint64_t>(gap, block_bytes));
      bytes_->read(next, block);
      Crc32 run;
      run.add(block);
      insert(next, run);
    }
    check();
  }

 private:
  bool is_wanted(std::uint64_t offset, std::uint64_t count) const {
    const std::lock_guard lock(mutex_);
    // Scattered reads are not worth remembering: verify() reads the gaps.
    constexpr std::size_t most_runs = 256;
    return runs_.size() < most_runs && !overlaps(offset, count);
  }

  void record(std::uint64_t offset, std::span<const std::byte> bytes) const {
    Crc32 run;
    run.add(bytes);
    const std::lock_guard lock(mutex_);
    if (overlaps(offset, bytes.size())) return;
    insert(offset, run);
    if (summed_prefix() == size()) check();
  }

  // The caller of each function below holds the mutex.

  bool overlaps(std::uint64_t offset, std::uint64_t count) const {
    const auto after = runs_.lower_bound(offset + count);
    return after != runs_.begin() && std::prev(after)->first + std::prev(after)->second.length > offset;
  }

  void insert(std::uint64_t offset, Crc32 run) const {
    if (const auto next = runs_.find(offset + run.length); next != runs_.end()) {
      run.add(next->second);
      runs_.erase(next);
    }
    const auto after = runs_.lower_bound(offset);
    if (after != runs_.begin() && std::prev(after)->first + std::prev(after)->second.length == offset) {
      std::prev(after)->second.add(run);
    } else {
      runs_.emplace(offset, run);
    }
  }

  std::uint64_t summed_prefix() const { return runs_.contains(0) ? runs_.at(0).length : 0; }

  void check() const {
    if (size() > 0 && runs_.at(0).value != checksum_) refuse_entry(*file_, name_);
  }

  StoragePtr bytes_;
  InputFilePtr file_;
  std::string name_;
  std::uint32_t checksum_;
  bool enforce_;
  mutable std::mutex mutex_;
  mutable std::map<std::uint64_t, Crc32> runs_;  // by offset; no two touch
};

}  // namespace

StoragePtr with_checksum(StoragePtr bytes, std::uint32_t checksum, bool enforce, InputFilePtr file,
                         std::string name) {
  return std::make_shared<CheckedStorage>(std::move(bytes), checksum, enforce, std::move(file),
                                          std::move(name));
}

StoragePtr small_with_checksum(InputFilePtr file, std::uint64_t offset, std::uint64_t size,
                               std::uint32_t checksum, bool enforce) {
  return std::make_shared<SmallCheckedStorage>(std::move(file), offset, static_cast<std::uint16_t>(size),
                                               checksum, enforce);
}

}  // namespace ckpt
