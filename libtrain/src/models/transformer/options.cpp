#include "models/transformer/options.h"

#include <algorithm>

#include "ckpt/error.h"
#include "support/strings.h"

namespace ckpt::train {

std::vector<std::int64_t> read_kept_layers(const OptionGroup& in, const std::string& side) {
  const std::string name = side + "-layers-to-keep";
  const std::vector<std::string> numbers =
      in.texts(name, "load only these of a checkpoint's layers, such as 0,2,4");
  // What is saved has only those layers, and must not lose any again.
  in.record(key_of(name), {});

  std::vector<std::int64_t> kept;
  for (const std::string& number : numbers)
    if (!number.empty()) kept.push_back(parse_integer(replace_all(number, " ", "")).value_or(-1));
  std::ranges::sort(kept);
  if (!kept.empty() && (kept.front() < 0 || std::ranges::adjacent_find(kept) != kept.end()))
    throw Error(flag_of(name) + ": expected different numbers of layers, from 0, such as 0,2,4");
  return kept;
}

std::int64_t read_layer_count(const OptionGroup& in, const std::string& side,
                              const std::vector<std::int64_t>& kept) {
  const std::int64_t count = in.integer(side + "-layers", 6, "the number of its layers", {0, 10'000});
  if (kept.empty()) return count;
  in.record(side + "_layers", kept.size());
  return std::ssize(kept);
}

EncoderDecoderOptions read_encoder_decoder_options(const OptionGroup& in) {
  EncoderDecoderOptions options{in};
  in.record("share_decoder_input_output_embed", options.shares_output);
  declare_missing_features(in);
  in.unsupported({"no-cross-attention", "cross-self-attention", "merge-src-tgt-embed", "adaptive-input",
                  "tie-adaptive-weights"},
                 false);
  in.unsupported({"adaptive-softmax-cutoff"}, {});
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"encoder-embed-path", "decoder-embed-path"}, {});
  // fairseq's translation model has no use for it either.
  training_only.without_effect({"decoder-input-dim"}, Arity::one);
  return options;
}

void declare_missing_features(const OptionGroup& in) {
  in.unsupported({"quant-noise-pq"}, 0);
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"offload-activations"}, false, "use --checkpoint-activations");
  training_only.unsupported({"quant-noise-scalar"}, 0);
  training_only.without_effect({"quant-noise-pq-block-size", "min-params-to-wrap"}, Arity::one);
}

}  // namespace ckpt::train
