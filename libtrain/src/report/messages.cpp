#include "report/messages.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "report/quiet.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

std::atomic<bool> status_shown = false;
std::atomic<bool> is_quiet = false;

void write_error_stream(std::string_view text) {
  if (!is_quiet) std::fwrite(text.data(), 1, text.size(), stderr);
}

void clear_status() {
  if (status_shown.exchange(false)) write_error_stream("\r\033[K");
}

}  // namespace

void print_message(std::string_view line) {
  // Messages quote names and settings from other people's files.
  std::string text;
  for (const std::string_view part : split(line, "\n")) text += printable(part) + '\n';
  clear_status();
  write_error_stream(text);
}

void print_output(std::string_view text) {
  if (is_quiet) return;
  clear_status();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw Error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
}

void print_status(std::string_view line) {
  write_error_stream(fmt::format("\r{}\033[K", line));
  status_shown = true;
}

void set_quiet(bool quiet) { is_quiet = quiet; }

}  // namespace ckpt::train
