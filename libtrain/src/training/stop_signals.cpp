#include "training/stop_signals.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

namespace ckpt::train {
namespace {

constexpr std::array signals{SIGTERM, SIGINT, SIGUSR1};
std::atomic<int> last_signal = 0;

void handle_with(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int signal : signals) sigaction(signal, &action, nullptr);
}

}  // namespace

StopSignals::StopSignals() {
  last_signal = 0;
  handle_with([](int signal) { last_signal = signal; });
}

StopSignals::~StopSignals() { handle_with(SIG_DFL); }

int StopSignals::received() { return last_signal; }

bool StopSignals::includes(int signal) { return std::ranges::count(signals, signal) > 0; }

}  // namespace ckpt::train
