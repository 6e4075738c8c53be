#pragma once

#include <vector>

#include "io/zip_reader.h"

namespace ckpt {

/// The whole entries of a PyTorch zip that has lost its directory, found by walking it from the front.
/// Throws Truncated if not even the pickle is whole.
std::vector<ZipEntry> salvage_entries(const InputFilePtr& file);

}  // namespace ckpt
