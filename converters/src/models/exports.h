#pragma once

#include "format.h"

namespace ckpt {

/// Writes a fairseq model as a folder that transformers loads.
std::uint64_t export_to_huggingface(WriteJob& job);

}  // namespace ckpt
