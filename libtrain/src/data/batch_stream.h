#pragma once

#include <cstdint>
#include <memory>

#include "data/batch.h"
#include "data/epoch_plan.h"

namespace ckpt::train {

/// One pass over a split. Its position is all that a checkpoint needs to go on from the same batch.
class BatchStream {
 public:
  virtual ~BatchStream() = default;

  /// In batches.
  virtual std::int64_t size() const = 0;
  virtual std::int64_t position() const = 0;
  virtual void seek(std::int64_t position) = 0;
  virtual Batch next() = 0;

  bool done() const { return position() >= size(); }
};

struct PassOptions {
  BatchLimits limits;
  std::int64_t seed = 1;
  std::int64_t epoch = 1;
  /// Otherwise batches come by rising length.
  bool shuffles_batches = false;
  /// Leave out samples that are too long, with a warning. Otherwise they are an error.
  bool skips_too_long = false;
};

/// Throws if the split yields no batch.
std::unique_ptr<BatchStream> open_batches(Split split, const PassOptions& options);

}  // namespace ckpt::train
