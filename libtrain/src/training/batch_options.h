#pragma once

#include "data/batch_stream.h"
#include "options/option_group.h"

namespace ckpt::train {

struct BatchOptions {
  OptionGroup in;
  BatchLimits limits{in.integer("max-tokens", "the most tokens in a batch, padding included", at_least(1)),
                     in.integer("batch-size|max-sentences", "the most sentences in a batch", at_least(1)),
                     in.integer("required-batch-size-multiple", 8,
                                "batches have a multiple of this many sentences", at_least(1))};
  bool skips_too_long =
      in.flag("skip-invalid-size-inputs-valid-test", "skip validation and test samples that are too long");

  bool has_limit() const { return limits.max_tokens || limits.max_sentences; }

  /// One pass by rising length. Without any limit, it has that of fairseq-generate.
  PassOptions evaluation_pass(std::int64_t seed) const {
    PassOptions pass{.limits = limits, .seed = seed, .skips_too_long = skips_too_long};
    if (!has_limit()) pass.limits.max_tokens = 12'000;
    return pass;
  }
};

}  // namespace ckpt::train
