#pragma once

#include <string>
#include <string_view>

#include "io/input_file.h"

namespace ckpt {

/// The first bytes that the start of a zlib stream expands to. Empty if it is none.
std::string zlib_head(std::string_view head);

/// What a file that is one zlib stream expands to, to be read in any order. The stream does not declare its
/// size, so opening it expands it once, which also checks it.
StoragePtr open_zlib_stream(const InputFilePtr& file);

}  // namespace ckpt
