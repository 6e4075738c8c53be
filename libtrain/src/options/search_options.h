#pragma once

#include <cstdint>

#include "options/option_group.h"

namespace ckpt::train {

struct SearchOptions {
  OptionGroup in;
  std::int64_t beam = in.integer("beam", 5, "hypotheses kept for each sentence", {1, 100'000});
  double length_ratio = in.real("max-len-a", 0, "hypotheses end by a x the source's length + b", {0, 1e6});
  std::int64_t length_offset = in.integer("max-len-b", 200, "the b of that limit", {0, dimension.high});
  std::int64_t min_length = in.integer("min-len", 1, "the fewest tokens before </s>", at_least(0));
  double length_penalty = in.real("lenpen", 1, "scores are divided by the length to this power");
  bool normalizes = !in.flag("unnormalized", "do not divide scores by the length");
  double unknown_penalty = in.real("unkpen", 0, "subtracted from the log-probability of <unk>");
  double temperature = in.real("temperature", 1, "divides the logits", at_least(1e-6));
  std::int64_t unrepeated_ngram =
      in.integer("no-repeat-ngram-size", 0, "no n-gram this long occurs twice", at_least(0));
  std::int64_t reference_prefix =
      in.integer("prefix-size", 0, "start with this much of the reference", at_least(0));
  bool samples = in.flag("sampling", "draw --beam independent samples instead of searching");
  std::int64_t top_k = in.integer("sampling-topk", -1, "draw from this many likeliest tokens");
  double top_p =
      in.real("sampling-topp", -1, "draw from the likeliest tokens of this total probability", {-1, 1});

  std::optional<std::int64_t> new_tokens =
      in.integer("max-new-tokens",
                 "cut off after so many tokens beyond a prompt, and score as transformers does", dimension);
  bool has_forced_end =
      in.boolean("forced-eos", false, "True or False (the default): the last of those is </s>");
  std::optional<std::int64_t> first_token =
      in.integer("forced-bos", "the id of every hypothesis's first token", {0, dimension.high});
  std::optional<std::int64_t> start_token =
      in.integer("start-token", "the id that the decoder reads first; -1 for none before a prompt",
                 {-1, dimension.high});
  bool has_early_stop =
      in.boolean("early-stopping", true,
                 "True (the default): stop at --beam hypotheses; False: go on while they improve");

  bool forces_end() const { return !new_tokens || has_forced_end; }
  bool stops_early() const { return has_early_stop || beam == 1 || samples; }
  /// Throws if they contradict each other.
  void check() const;
};

/// Declares them, with the defaults that the checkpoint has under `generation_defaults`.
SearchOptions configure_search(const OptionGroup& in);

/// From a dict such as {"beam": 4, "max_len_a": 1.2}, which the flag `source` gave.
SearchOptions search_options_from(const Dict& settings, const std::string& source);

}  // namespace ckpt::train
