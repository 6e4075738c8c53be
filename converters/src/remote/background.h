#pragma once

#include <functional>

namespace ckpt::remote {

/// Runs `task`, which must not throw, on one of a few threads that only wait for the network. Tasks start in
/// order. When the program ends, their InputProgress is cancelled, and those that have not started are
/// dropped.
void in_background(std::function<void()> task);

}  // namespace ckpt::remote
