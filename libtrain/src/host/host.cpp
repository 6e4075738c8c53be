#include "train/host.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "ckpt/error.h"
#include "ckpt/text.h"

namespace ckpt::train {
namespace {

/// There is nowhere to report that this failed.
void write_error_stream(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

/// Messages and translations quote names, settings and words from other people's files.
std::string printable_lines(std::string_view text) {
  std::string shown;
  for (std::size_t end = 0; (end = text.find_first_of("\t\n")) != text.npos; text.remove_prefix(end + 1))
    shown += printable(text.substr(0, end)) + text[end];
  return shown + printable(text);
}

}  // namespace

void Host::on_message(std::string_view message) { write_error_stream(printable_lines(message) + '\n'); }

int Host::start_ranks(const RankStart& start) {
  throw Error(fmt::format("the run needs {} processes, and this program starts none", start.count),
              Hint("set distributed-world-size to 1, or start the program with mpiexec, srun or torchrun"));
}

void Console::on_message(std::string_view message) {
  clear_status();
  Host::on_message(message);
}

void Console::on_output(std::string_view text) {
  clear_status();
  const std::string shown = isatty(STDOUT_FILENO) ? printable_lines(text) : std::string(text);
  if (std::fwrite(shown.data(), 1, shown.size(), stdout) != shown.size() || std::fflush(stdout) != 0)
    throw Error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
}

void Console::on_status(std::string_view line) {
  write_error_stream(fmt::format("\r{}\033[K", line));
  shows_status_ = true;
}

void Console::clear_status() {
  if (shows_status_.exchange(false)) write_error_stream("\r\033[K");
}

}  // namespace ckpt::train
