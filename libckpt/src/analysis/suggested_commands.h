#pragma once

#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// The `ckpt edit` command line that writes a copy without these paths or files.
std::string drop_command_for(const Source& source, const std::vector<std::string>& paths);

}  // namespace ckpt
