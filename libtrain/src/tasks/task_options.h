#pragma once

#include <string>

#include "data/shortening.h"
#include "tasks/task.h"

namespace ckpt::train {

/// Declares --max-sample-tokens.
std::int32_t declare_sample_limit(const OptionGroup& in);

struct ShortenOptions {
  OptionGroup in;
  std::string method = in.choice("shorten-method", "none", {"none", "truncate", "random_crop"},
                                 "what to do with a line that is too long");
  std::string splits = in.text("shorten-data-split-list", "", "shorten only these splits, with commas");

  void report_idle() const {
    in.options().report_idle(method == "none", "without --shorten-method", {"shorten-data-split-list"});
  }
  Shortening for_split(const SplitRequest& request, std::int32_t limit, std::int64_t epoch) const;
};

/// What seeds masks and crops: --seed, but to score a checkpoint the seed that it was trained with.
std::int64_t noise_seed(const Options& options, const SplitRequest& request);

}  // namespace ckpt::train
