#pragma once

#include <atomic>
#include <cstdint>

#include "ckpt/error.h"

namespace ckpt {

/// Lets another thread, or a signal handler, watch and stop a long call.
class Progress {
 public:
  struct Snapshot {
    const char* stage = "";
    std::uint64_t done = 0;
    std::uint64_t total = 0;
    /// A writer has read all its values, and only waits for the disk.
    bool is_syncing = false;
  };

  /// The default of every long call: nobody looks at it, and nobody cancels it.
  static Progress& unwatched() {
    static Progress progress;
    return progress;
  }

  Snapshot snapshot() const { return {stage_, done_, total_, is_syncing_}; }

  /// Makes the running call throw Cancelled soon.
  void cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }

  /// Starts a stage of `total` bytes. `stage` must be a string literal.
  void begin(const char* stage, std::uint64_t total) {
    is_syncing_ = false;
    done_ = 0;
    total_ = total;
    stage_ = stage;
    advance(0);
  }

  void begin_sync() {
    begin("syncing", 0);
    is_syncing_ = true;
  }

  /// Counts finished bytes, and is the point at which cancelled work stops.
  void advance(std::uint64_t bytes) {
    done_ += bytes;
    if (cancelled_) throw Cancelled();
  }

 private:
  std::atomic<const char*> stage_ = "";
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<std::uint64_t> total_ = 0;
  std::atomic<bool> is_syncing_ = false;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace ckpt
