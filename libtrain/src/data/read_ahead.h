#pragma once

#include <memory>

#include "data/batch_stream.h"

namespace ckpt::train {

/// The same batches, read a few ahead by a thread of their own. Position and bookmark are those of the last
/// batch that was taken, and an error is thrown in place of the batch that it belongs to.
std::unique_ptr<BatchStream> read_ahead(std::unique_ptr<BatchStream> source);

}  // namespace ckpt::train
