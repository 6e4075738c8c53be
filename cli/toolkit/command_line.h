#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "invocation.h"
#include "progress_display.h"

namespace ckpt::cli {

/// The paths that a command takes.
struct Operands {
  const char* text = "FILE";
  int least = 1;
  /// -1 for any number.
  int most = 1;
};

/// Returns the exit status.
using Action = std::function<int(Invocation&)>;

/// The commands, each with its flags and its action.
class CommandLine {
 public:
  CommandLine();

  /// Filled as the flags are parsed. Those of one command alone go into what its action captures.
  Invocation invocation;

  /// Declares a command with its paths and `--json`. `heading` is where `ckpt --help` lists it.
  CLI::App& add_command(const char* heading, const char* name, const char* description, Action action,
                        Operands operands = {});
  int run(int argc, char** argv);

 private:
  /// False if it has only printed the help or the version.
  bool parse(int argc, char** argv);

  CLI::App app_{"ckpt says why a checkpoint is as big as it is, and writes the small one", "ckpt"};
  std::vector<std::string> inputs_;
  Action action_;
};

CLI::Option* one_of(const std::vector<std::string>& choices, CLI::Option* option);
/// A flag that may be repeated, and takes one value each time.
CLI::Option* add_list(CLI::App& app, const char* flag, std::vector<std::string>& values, const char* type,
                      const char* help);
/// A flag that takes a path.
CLI::Option* add_path(CLI::App& app, const char* flag, std::filesystem::path& path, const char* type,
                      const char* help);

/// Prints its warnings.
Checkpoint open_input(const Invocation& invocation, std::size_t index = 0);

/// Runs `job` under a progress display, and prints its result once the display is gone.
template <typename Job>
auto report(const Invocation& invocation, Job job) {
  auto result = [&] {
    const ProgressDisplay display;
    return job();
  }();
  if (invocation.json) {
    print_json(result, invocation);
  } else {
    print_text(result, invocation);
  }
  return result;
}

}  // namespace ckpt::cli
