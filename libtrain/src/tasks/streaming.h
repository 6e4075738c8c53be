#pragma once

#include "tasks/task.h"

namespace ckpt::train {

struct StreamingOptions {
  OptionGroup in;
  bool always =
      in.flag("streaming", "read all folders together in constant memory; default above 5 million samples");
  bool never = in.flag("no-streaming", "plan each epoch in memory, in fairseq's order, at any size");
};

/// Whether to stream the training data in `subset`, by the flags, or else by its size and with a notice.
bool choose_streaming(const StreamingOptions& options, const Task& task, const std::string& subset);

}  // namespace ckpt::train
