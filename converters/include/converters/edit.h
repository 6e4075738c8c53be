#pragma once

#include "ckpt/surgery.h"

namespace ckpt {

/// edit(), where a change of vocabulary takes a tokenizer's files too, and changes the checkpoint's own
/// tokenizer with it.
Rewrite edit_checkpoint(Rewrite draft, const EditOptions& options,
                        Progress& progress = Progress::unwatched());

}  // namespace ckpt
