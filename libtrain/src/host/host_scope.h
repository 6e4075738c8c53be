#pragma once

#include <atomic>
#include <string_view>

#include "train/host.h"

namespace ckpt::train {

/// One call into the library. While it lasts, all that its thread has to say goes to `host`. The library's
/// own threads send their messages to the host of the oldest call.
struct HostScope {
  explicit HostScope(Host& caller);
  HostScope(const HostScope&) = delete;
  HostScope& operator=(const HostScope&) = delete;
  ~HostScope();

  /// This thread's call, or else one that prints to a Console.
  static HostScope& current();

  Host& host;
  /// Then the host hears only of a failure. Of the ranks that train together, one speaks.
  std::atomic<bool> is_quiet = false;

 private:
  HostScope();

  HostScope* outer_ = nullptr;
};

/// Sends a message even from a rank that is quiet.
void print_failure(std::string_view line);

}  // namespace ckpt::train
