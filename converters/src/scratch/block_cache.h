#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "scratch/scratch_file.h"

namespace ckpt {

/// A range of a scratch file, which is filled from its start and given back when the last user lets go.
class CachedBlock {
 public:
  CachedBlock(std::shared_ptr<const ScratchFile> file, std::uint64_t offset, std::uint64_t size)
      : file_(std::move(file)), offset_(offset), size_(size) {}
  CachedBlock(const CachedBlock&) = delete;
  CachedBlock& operator=(const CachedBlock&) = delete;
  ~CachedBlock();

  /// Held by the thread that fills it, or that asks how far it is filled.
  std::timed_mutex filling;

  std::uint64_t size() const { return size_; }
  std::uint64_t filled() const { return filled_; }
  void append(std::string_view bytes);
  void read(std::uint64_t offset, std::span<std::byte> out) const { file_->read(offset_ + offset, out); }

 private:
  std::shared_ptr<const ScratchFile> file_;
  std::uint64_t offset_;
  std::uint64_t size_;
  std::uint64_t filled_ = 0;
  int process_ = this_process();

  static int this_process();
};

/// Keeps the newest blocks alive, as many as scratch_limit() allows. Any thread may use it.
class BlockCache {
 public:
  std::shared_ptr<CachedBlock> add(std::uint64_t size);

 private:
  std::mutex mutex_;
  std::shared_ptr<const ScratchFile> file_;
  std::deque<std::shared_ptr<CachedBlock>> kept_;
  std::uint64_t kept_bytes_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace ckpt
