#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data/batch.h"
#include "data/epoch_plan.h"

namespace ckpt::train {

/// All that a checkpoint needs to go on from the same batch. It is equal on all ranks, and any number of
/// ranks can resume from it.
struct Bookmark {
  /// A part of a planned pass that was dealt before the run was resumed with other limits.
  struct Stage {
    BatchLimits limits;
    std::int64_t batches = 0;

    bool operator==(const Stage&) const = default;
  };

  /// Those that are done, of all ranks together.
  std::int64_t batches = 0;
  /// Only a streamed pass has one. Store it as it is.
  std::vector<std::int64_t> cursor;
  /// `batches` counts those of the samples that these have left.
  std::vector<Stage> earlier;
  /// Those that `batches` had, if they may differ from the limits of the pass that resumes.
  std::optional<BatchLimits> limits;

  bool operator==(const Bookmark&) const = default;
};

/// One rank's share of a pass over a split.
///
/// A pass is the same sequence of batches for any number of ranks, and is dealt in rounds: rank r of W takes
/// the r-th of the next W. A rank for which the last round has none gets a Batch with no samples. So all
/// ranks agree on size(), position(), done() and bookmark() without talking to each other.
class BatchStream {
 public:
  virtual ~BatchStream() = default;

  /// In this rank's batches. For a streamed pass it is an estimate, so only done() tells the end.
  virtual std::int64_t size() const = 0;
  virtual std::int64_t position() const = 0;
  virtual bool done() const = 0;
  virtual Batch next() = 0;

  virtual Bookmark bookmark() const = 0;
  /// Takes no longer for a late bookmark. Warns if it is of a pass in another order.
  virtual void resume(const Bookmark& bookmark) = 0;
  /// Goes to a position(). A streamed pass gets only near it.
  virtual void seek(std::int64_t position) = 0;
};

struct PassOptions {
  BatchLimits limits;
  std::int64_t seed = 1;
  std::int64_t epoch = 1;
  /// Otherwise batches come by rising length.
  bool shuffles_batches = false;
  /// Leave out samples that are too long, with a warning. Otherwise they are an error.
  bool skips_too_long = false;
  std::int64_t rank = 0;
  std::int64_t ranks = 1;

  /// How many it takes to deal so many batches.
  std::int64_t rounds(std::int64_t batches) const { return (batches + ranks - 1) / ranks; }
};

/// Throws if the split yields no batch.
std::unique_ptr<BatchStream> open_batches(Split split, const PassOptions& options);

}  // namespace ckpt::train
