#include <fmt/format.h>
#include <sys/resource.h>

#include <exception>
#include <span>
#include <string>
#include <vector>

#include "ckpt/text.h"
#include "train/commands.h"

namespace {

constexpr int exit_error = 2;

void print_usage(std::FILE* stream) {
  fmt::print(stream, "usage: ckpt COMMAND [FLAGS]\n\n");
  for (const auto& [name, purpose] : ckpt::train::list_commands())
    fmt::print(stream, "  {:<12}{}\n", name, purpose);
  fmt::print(stream,
             "\nThey take the flags of their namesakes in fairseq; `ckpt COMMAND --help` lists them.\n");
}

/// Each language pair keeps four files open, and a multilingual run can have thousands of pairs.
void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// LibTorch follows its messages with a stack trace.
std::string_view first_line(std::string_view message) { return message.substr(0, message.find('\n')); }

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty() || arguments.front() == "--help" || arguments.front() == "-h") {
    print_usage(arguments.empty() ? stderr : stdout);
    return arguments.empty() ? exit_error : 0;
  }
  if (arguments.front() == "--version") {
    fmt::print("ckpt-train " CKPT_VERSION "\n");
    return 0;
  }
  try {
    allow_many_open_files();
    return ckpt::train::run_command(arguments.front(), std::span(arguments).subspan(1));
  } catch (const std::exception& error) {
    fmt::print(stderr, "ckpt: {}\n", ckpt::printable(first_line(error.what())));
    return exit_error;
  }
}
