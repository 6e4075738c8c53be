#include "report/messages.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "ckpt/error.h"
#include "ckpt/text.h"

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

/// Messages and translations quote names, settings and words from other people's files.
std::string printable_lines(std::string_view text) {
  std::string shown;
  for (std::size_t end = 0; (end = text.find_first_of("\t\n")) != text.npos; text.remove_prefix(end + 1))
    shown += printable(text.substr(0, end)) + text[end];
  return shown + printable(text);
}

}  // namespace

void print_message(std::string_view line) {
  clear_status();
  write_error_stream(printable_lines(line) + '\n');
}

void print_output(std::string_view text) {
  if (is_quiet) return;
  clear_status();
  static const bool is_terminal = isatty(STDOUT_FILENO);
  const std::string shown = is_terminal ? printable_lines(text) : std::string(text);
  if (std::fwrite(shown.data(), 1, shown.size(), stdout) != shown.size() || std::fflush(stdout) != 0)
    throw Error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
}

void print_status(std::string_view line) {
  write_error_stream(fmt::format("\r{}\033[K", line));
  status_shown = true;
}

void set_quiet(bool quiet) { is_quiet = quiet; }

}  // namespace ckpt::train
