#pragma once

#include <span>
#include <string_view>

namespace ckpt::cli {

/// If the command belongs to ckpt-train or ckpt-gui, this process becomes that program. Else it returns.
/// They are separate so that `ckpt` links neither LibTorch nor Qt, and starts in milliseconds.
void hand_over(int argc, char** argv);

struct Delegated {
  std::string_view command;
  std::string_view program;
  std::string_view description;
};

std::span<const Delegated> delegated_commands();

}  // namespace ckpt::cli
