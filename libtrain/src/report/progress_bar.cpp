#include "report/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "host/messages.h"

namespace ckpt::train {
namespace {

constexpr std::int64_t bar_width = 16;
constexpr double seconds_between_showings = 0.1;

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 120;
}

}  // namespace

void ProgressBar::show(std::int64_t done, const std::string& details) {
  const double elapsed = stopwatch_.seconds();
  if (elapsed < next_showing_ || done <= first_) return;
  next_showing_ = elapsed + seconds_between_showings;

  const std::int64_t total = std::max(total_, done);
  const auto left = static_cast<std::int64_t>(elapsed * static_cast<double>(total - done)) / (done - first_);
  const std::string line = fmt::format("{} [{:<{}}] {}/{} ETA {}:{:02}:{:02}{}", label_,
                                       std::string(bar_width * done / total, '='), bar_width, done, total,
                                       left / 3600, left / 60 % 60, left % 60, details);
  print_status(line.substr(0, terminal_width() - 1));
}

}  // namespace ckpt::train
