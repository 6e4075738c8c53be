#pragma once

// inspect() and diff() for a caller that keeps less of each tensor than their lists would.

#include <functional>

#include "ckpt/diff.h"

namespace ckpt {

/// `record` is the node of the checkpoint that the name leads to.
using TensorVisitor = std::function<void(TensorInfo info, const Value& record)>;
using ChangeVisitor = std::function<void(TensorChange change)>;

/// As inspect(), but `visit` gets the tensors in turn, on any one thread, and the result lists none.
Inspection inspect_streaming(const Checkpoint& checkpoint, bool quick, const TensorVisitor& visit,
                             Progress& progress = Progress::unwatched());

/// As diff(), but `visit` gets the tensors in turn. The result lists none, so its differs() leaves them
/// aside.
Difference diff_streaming(const Checkpoint& before, const Checkpoint& after, const DiffOptions& options,
                          const ChangeVisitor& visit, Progress& progress = Progress::unwatched());

}  // namespace ckpt
