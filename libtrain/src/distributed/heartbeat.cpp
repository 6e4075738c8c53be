#include "distributed/heartbeat.h"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

namespace ckpt::train {
namespace {

using namespace std::chrono_literals;

/// False if it was cut short.
bool pause(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, duration, [&] { return stop.stop_requested(); });
}

}  // namespace

Heartbeat::Heartbeat(const Group& group, Beat beat, std::chrono::seconds patience)
    : group_(group), beat_(std::move(beat)), patience_(patience) {}

void Heartbeat::keep_beating(const std::stop_token& leaving) {
  try {
    while (!beat_(leaving.stop_requested())) {
      silent_seconds_ = 0;
      pause(500ms, leaving);
    }
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();  // LibTorch follows it with a stack trace
    if (!group_.is_finished())
      group_.fail(fmt::format("lost touch with the other ranks: {}", cause.substr(0, cause.find('\n'))));
    listener_.request_stop();
  }
}

void Heartbeat::listen(const std::stop_token& stop) {
  while (patience_ > 0s && pause(1s, stop))
    if (++silent_seconds_ > patience_.count())
      group_.fail(
          fmt::format("another rank has been silent for {} s (--heartbeat-timeout), so all stop. The "
                      "same command resumes from the last checkpoint",
                      patience_.count()));
}

}  // namespace ckpt::train
