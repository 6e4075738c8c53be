#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <stop_token>
#include <thread>

#include "distributed/group.h"

namespace ckpt::train {

/// Fails a group once a rank has been silent for too long. A launcher notices a process that dies, but not
/// one that freezes or whose machine drops off the network. It beats beside the training, so a rank that is
/// merely slow is never taken for dead.
class Heartbeat {
 public:
  /// Returns once every rank has called it as often as this one: true if they are all leaving.
  using Beat = std::function<bool(bool is_leaving)>;

  /// Without positive `patience` it never gives up. Destroying it waits until all ranks destroy theirs.
  Heartbeat(const Group& group, Beat beat, std::chrono::seconds patience);

 private:
  void keep_beating(const std::stop_token& leaving);
  void listen(const std::stop_token& stop);

  const Group& group_;
  Beat beat_;
  std::chrono::seconds patience_;
  /// Counted, not read off a clock, so that a job which was suspended as a whole can go on.
  std::atomic<int> silent_seconds_ = 0;
  // The listener is destroyed last, since a rank can die while the others wait to leave.
  std::jthread listener_{std::bind_front(&Heartbeat::listen, this)};
  std::jthread beater_{std::bind_front(&Heartbeat::keep_beating, this)};
};

}  // namespace ckpt::train
