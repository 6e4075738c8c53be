#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "train/host.h"

namespace ckpt::train {

struct CommandSummary {
  std::string_view name;
  std::string_view purpose;
};

/// In the order in which --help shows them.
std::vector<CommandSummary> list_commands();

/// Runs a command on the arguments that its namesake in fairseq takes, or explains them for `--help`.
/// Returns the exit status: 0, or 128 plus the signal that stopped training. Failures are thrown as
/// ckpt::Error.
int run_command(std::string_view name, std::span<const std::string> arguments, Host& host);
/// The same for a Console.
int run_command(std::string_view name, std::span<const std::string> arguments);

}  // namespace ckpt::train
