#pragma once

#include "container/format.h"

namespace ckpt {

/// A file of pickle.dump, paddle.save or joblib.dump, which may be in joblib's zlib stream.
bool is_pickle(const Candidate& candidate);
Checkpoint read_pickle(const Candidate& candidate, const ReadOptions& options);

}  // namespace ckpt
