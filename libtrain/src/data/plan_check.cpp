#include "data/plan_check.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

std::string describe_too_long(const Split& split, const EpochPlan& plan, const BatchLimits& limits) {
  const SampleRef& first = *std::ranges::min_element(plan.too_long, {}, &SampleRef::row);
  const Corpus& corpus = split.corpora[first.corpus];
  const auto describe = [&](std::int32_t length, std::string_view limit, std::int64_t value) {
    return fmt::format(
        "{} of {} in {}'{}' {} too long: line {}{} has {} tokens, counting </s> and any "
        "language token, and {} is {}",
        format_count(plan.too_long.size()),
        format_count(plan.too_long.size() + plan.samples.size(), "sample"),
        split.is_streamed ? "a window of " : "", split.name, plan.too_long.size() == 1 ? "is" : "are",
        corpus.first_line + first.row, corpus.name.empty() ? "" : " of " + corpus.name, format_count(length),
        limit, format_count(value));
  };
  if (first.size.source > split.max_size.source)
    return describe(first.size.source, split.limit_flags.source, split.max_size.source);
  if (first.size.target > split.max_size.target)
    return describe(first.size.target, split.limit_flags.target, split.max_size.target);
  return describe(first.size.longer(), "--max-tokens", *limits.max_tokens);
}

}  // namespace

void report_too_long(const EpochPlan& plan, const Split& split, const PassOptions& options) {
  const std::string cause = describe_too_long(split, plan, options.limits);
  if (!options.skips_too_long)
    throw Error(cause +
                ". Raise the limit, cut them with --max-sample-tokens, or skip them with "
                "--skip-invalid-size-inputs-valid-test");
  warn("{}. Skipping them; --max-sample-tokens would cut them instead", cause);
}

void check_plan(const EpochPlan& plan, const Split& split, const PassOptions& options) {
  if (plan.samples.empty() && plan.too_long.empty())
    throw Error(fmt::format("the '{}' data has no samples", split.name));
  if (plan.samples.empty())
    throw Error(describe_too_long(split, plan, options.limits) +
                ". That leaves no sample; raise the limit, or cut them with --max-sample-tokens");
  if (!plan.too_long.empty()) report_too_long(plan, split, options);
}

}  // namespace ckpt::train
