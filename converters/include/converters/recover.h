#pragma once

#include "ckpt/surgery.h"

namespace ckpt {

/// recover() for any format. A PyTorch or safetensors file may be cut short.
Recovery recover_checkpoint(const std::filesystem::path& path, Progress& progress = Progress::unwatched());

}  // namespace ckpt
