#include "progress_display.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>

#include "ckpt/text.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

constinit Progress shared_progress;
constinit std::atomic<int> received_signal = 0;

void draw(const Progress::Snapshot& now) {
  std::string line = now.stage;
  if (now.total > 0) {
    const double share = std::min(1.0, static_cast<double>(now.done) / static_cast<double>(now.total));
    line += fmt::format(" {:3.0f}% {:<24} of {}", 100 * share, bar(share, 24), format_bytes(now.total));
  }
  std::fputs(("\r\x1b[K" + line).c_str(), stderr);
}

void draw_until_stopped(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  bool drawn = false;
  while (!timer.wait_for(lock, stop, drawn ? 100ms : 300ms, [&] { return stop.stop_requested(); })) {
    draw(shared_progress.snapshot());
    drawn = true;
  }
  if (drawn) draw({});
}

}  // namespace

Progress& job_progress() { return shared_progress; }

void cancel_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int number) {
    received_signal = number;
    shared_progress.cancel();
  };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that nohup has turned off stays off.
    struct sigaction previous{};
    if (::sigaction(number, nullptr, &previous) == 0 && previous.sa_handler != SIG_IGN)
      ::sigaction(number, &action, nullptr);
  }
}

void resume_interruption() {
  if (received_signal != 0) std::raise(received_signal);
}

ProgressDisplay::ProgressDisplay() {
  if (::isatty(STDERR_FILENO) != 0) thread_ = std::jthread(draw_until_stopped);
}

}  // namespace ckpt::cli
