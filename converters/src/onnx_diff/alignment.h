#pragma once

#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// Readies an ONNX model, and the checkpoint that it may have been exported from, for diff(). The export
/// becomes a state dict with the model's names and axes, and the model's batch norms are folded where the
/// export's are. Returns what was done, and what could not be paired.
std::vector<std::string> align_export(Checkpoint& exported, Checkpoint& model, bool quick,
                                      Progress& progress);

}  // namespace ckpt
