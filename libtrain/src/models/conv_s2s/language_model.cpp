#include <algorithm>

#include "ckpt/error.h"
#include "models/conv_s2s/conv_s2s.h"
#include "models/conv_s2s/decoder.h"
#include "nn/adaptive.h"

namespace ckpt::train {
namespace conv_s2s {
namespace {

struct LanguageModelOptions {
  OptionGroup in;
  StackOptions stack{in.integer("decoder-embed-dim", 128, "the width of its embeddings", dimension),
                     fconv::read_layers(in, "decoder-layers", "[(1268, 4)] * 13", true),
                     in.real("dropout", 0.1, "on embeddings and on each layer's input", fraction)};
  std::vector<std::int64_t> cutoffs = read_cutoffs(
      in, "adaptive-softmax-cutoff", "with --criterion adaptive_loss: where the softmax's bands end");
  double band_dropout = in.real("adaptive-softmax-dropout", 0, "on its input and inside its bands", fraction);
};

/// As in fairseq, the criterion decides, whatever the cutoffs say.
bool is_adaptive(const Options& options, const StoredWeights* stored) {
  if (stored) return stored->tensors.contains("decoder.adaptive_softmax.head.weight");
  return Value(options.settings())["criterion"].text() == "adaptive_loss";
}

class LanguageModel : public DecoderModel {
 public:
  LanguageModel(const LanguageModelOptions& options, const ModelContext& context) {
    constexpr double band_factor = 4;
    declare_stack(options.stack, context);
    const bool adapts = !options.cutoffs.empty() && is_adaptive(options.in.options(), context.stored);
    options.in.options().report_idle(!adapts, "without --criterion adaptive_loss",
                                     {"adaptive-softmax-cutoff", "adaptive-softmax-dropout"});
    if (adapts) {
      output_ = std::make_unique<AdaptiveSoftmax>(
          Scope(store_) / "decoder" / "adaptive_softmax",
          make_bands(options.cutoffs, context.task.target_dictionary().size(), decoder_->output_channels(),
                     band_factor, "--adaptive-softmax-cutoff"),
          options.band_dropout, AdaptiveSoftmax::Ties{});
    } else {
      declare_softmax(options.stack.width, false);
    }
  }

  at::Tensor features(const Batch& batch, Mode mode) const override {
    return decode(pack(batch.source, batch.target), {}, mode);
  }

  std::unique_ptr<Decoder> start_decoding(const Batch& /*batch*/) const override { return start_steps({}); }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    return decoder_bytes(shape.rows * shape.padded.longer(), element_bytes);
  }
};

}  // namespace
}  // namespace conv_s2s

ModelFactory configure_conv_lm(const OptionGroup& in) {
  conv_s2s::LanguageModelOptions options{in};
  constexpr auto attends = &fconv::LayerOptions::attends_to_prompt;
  fconv::read_layer_switches(in, "decoder-attention", "False", "there is no source to attend to",
                             options.stack.layers, attends);
  if (std::ranges::any_of(options.stack.layers, attends))
    throw Error("--decoder-attention must be False: a language model has no source to attend to");
  return [options](const ModelContext& context) {
    return std::make_unique<conv_s2s::LanguageModel>(options, context);
  };
}

std::vector<Architecture> conv_lm_architectures() {
  return {{"fconv_lm", {}},
          {"fconv_lm_dauphin_wikitext103",
           {{"decoder_embed_dim", 280},
            {"decoder_layers",
             "[(850, 6)] * 3 + [(850, 1)] + [(850, 5)] * 4 + [(850, 1)] + [(850, 4)] * 3 + "
             "[(1024, 4), (2048, 4)]"},
            {"adaptive_softmax_cutoff", "10000,20000,200000"}}},
          {"fconv_lm_dauphin_gbw",
           {{"decoder_layers",
             "[(512, 5)] + [(128, 1, 0), (128, 5, 0), (512, 1, 3)] * 3 + "
             "[(512, 1, 0), (512, 5, 0), (1024, 1, 3)] * 3 + "
             "[(1024, 1, 0), (1024, 5, 0), (2048, 1, 3)] * 6 + "
             "[(1024, 1, 0), (1024, 5, 0), (4096, 1, 3)]"},
            {"adaptive_softmax_cutoff", "10000,50000,200000"}}}};
}

}  // namespace ckpt::train
