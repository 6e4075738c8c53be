#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "ckpt/text.h"
#include "process.h"
#include "train/commands.h"

namespace {

constexpr int exit_error = 2;

std::string usage() {
  std::string text = "usage: ckpt COMMAND [FLAGS]\n\n";
  for (const auto& [name, purpose] : ckpt::train::list_commands())
    text += fmt::format("  {:<13}{}\n", name, purpose);
  return text + "\nThey take the flags of their namesakes in fairseq; `ckpt COMMAND --help` lists them.\n";
}

int run(const std::vector<std::string>& arguments) {
  if (arguments.empty()) {
    std::fputs(usage().c_str(), stderr);
    return exit_error;
  }
  const std::string& command = arguments.front();
  if (command.ends_with("train")) ckpt::cli::outlast_torchrun();
  ckpt::cli::Process process(arguments);
  if (command != "--help" && command != "-h" && command != "--version")
    return ckpt::train::run_command(command, std::span(arguments).subspan(1), process);
  process.on_output(command == "--version" ? "ckpt-train " CKPT_VERSION "\n" : usage());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fputs(fmt::format("ckpt: {}\n", ckpt::printable(error.what())).c_str(), stderr);
    return exit_error;
  }
}
