#pragma once

#include <string>

namespace ckpt::cli {

/// If the command belongs to ckpt-train or ckpt-gui, this process becomes that program. Else it returns.
/// They are separate so that `ckpt` links neither LibTorch nor Qt, and starts in milliseconds.
void hand_over(int argc, char** argv);

/// Those commands, for --help.
std::string delegated_commands_help();

}  // namespace ckpt::cli
