#include "tasks/task_options.h"

namespace ckpt::train {

std::int32_t declare_sample_limit(const OptionGroup& in) {
  // It fits training into memory, and is no property of the model.
  const auto limit =
      in.inheriting(Inheritance::never)
          .integer("max-sample-tokens", "cut longer samples to this many tokens, </s> included",
                   {2, dimension.high});
  return static_cast<std::int32_t>(limit.value_or(no_limit));
}

Shortening ShortenOptions::for_split(const SplitRequest& request, std::int32_t limit,
                                     std::int64_t epoch) const {
  if (method == "none" || (!splits.empty() && !std::ranges::count(texts_in(splits), request.name))) return {};
  return {limit, method == "random_crop", noise_seed(in.options(), request), epoch};
}

std::int64_t noise_seed(const Options& options, const SplitRequest& request) {
  const std::int64_t flagged = Value(options.settings("common"))["seed"].integer().value_or(1);
  const StoredSettings& stored = options.stored();
  if (request.purpose == Purpose::training || options.given("seed") ||
      !stored.inheriting_groups.contains("task"))
    return flagged;
  return Value(stored.values)["seed"].integer().value_or(flagged);
}

}  // namespace ckpt::train
