#pragma once

#include "container/format.h"

namespace ckpt {

/// The weights of an ONNX model lie under their own names, and its shapes, axes and literal numbers under
/// `@constants`. The metadata has a summary of the graph.
bool is_onnx(const Candidate& candidate);
Checkpoint read_onnx(const Candidate& candidate, const ReadOptions& options);

}  // namespace ckpt
