#pragma once

// Formats that ckpt does not read, or does not write.

#include "container/format.h"

namespace ckpt {

/// True of TensorFlow's, TFLite's and Orbax's files and folders.
bool is_foreign_model(const Candidate& candidate);
/// Says what it is, and how to get its weights into a format that ckpt reads.
[[noreturn]] Checkpoint refuse_foreign_model(const Candidate& candidate, const ReadOptions& options);

/// Throws if the output would pass for what it is not: a file of ONNX, flax, joblib or Paddle, or a model
/// that transformers can load.
void refuse_false_format(const Source& source, const std::filesystem::path& path, const SaveOptions& options);

void warn_of_lost_graph(Rewrite& draft);

}  // namespace ckpt
