#include <algorithm>
#include <cmath>

#include <ATen/TensorOperators.h>

#include "ckpt/error.h"
#include "models/conv_s2s/conv_s2s.h"
#include "models/conv_s2s/decoder.h"

namespace ckpt::train {
namespace conv_s2s {
namespace {

struct TranslationOptions {
  OptionGroup in;
  double dropout = in.real("dropout", 0.1, "on embeddings and on each layer's input", fraction);
  StackOptions encoder = read_stack("encoder");
  StackOptions decoder = read_stack("decoder");
  std::int64_t output_width = in.integer("decoder-out-embed-dim", 256, "the width of the output", dimension);
  bool shares_embedding = in.flag("share-input-output-embed", "one table for the target and the output");

  StackOptions read_stack(const std::string& side) const {
    return {in.integer(side + "-embed-dim", 512, "the width of its embeddings", dimension),
            fconv::read_layers(in, side + "-layers", "[(512, 3)] * 20", true), dropout};
  }

  std::int64_t attention_layers() const {
    return std::ranges::count_if(decoder.layers, &LayerOptions::attends_to_prompt);
  }
};

class TranslationModel : public DecoderModel {
 public:
  TranslationModel(const TranslationOptions& options, const ModelContext& context)
      : gradient_scale_(0.5 / static_cast<double>(options.attention_layers())),
        encoder_(Scope(store_) / "encoder", options.encoder, context.task.source_dictionary().size()),
        encoder_exit_(Scope(store_) / "encoder" / "fc2", encoder_.output_channels(), options.encoder.width) {
    declare_stack(options.decoder, context);
    declare_softmax(options.output_width, options.shares_embedding);
  }

  at::Tensor features(const Batch& batch, Mode mode) const override {
    return decode(pack(batch.decoder_input, batch.target), encode(batch.source, mode), mode);
  }

  std::unique_ptr<Decoder> start_decoding(const Batch& batch) const override {
    return start_steps(encode(batch.source, Mode::evaluation));
  }

  std::optional<SampleSize> size_limit() const override {
    const auto limit = [](const Stack& stack) {
      return static_cast<std::int32_t>(stack.options().position_rows - first_position);
    };
    return SampleSize{limit(encoder_), limit(*decoder_)};
  }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    return encoder_.activations(shape.rows * shape.padded.source) * element_bytes +
           decoder_bytes(shape.rows * shape.padded.target, element_bytes);
  }

 private:
  Memory encode(const TokenMatrix& source, Mode mode) const {
    const PackedTokens input = pack(source);
    fconv::WholeRows rows(input.sequences);
    const at::Tensor embedded =
        encoder_.embed(to_tensor(input.tokens, device()), to_tensor(input.positions, device()), mode);
    const at::Tensor keys = encoder_exit_(encoder_(embedded, rows, mode), rows);
    if (keys.requires_grad())
      keys.register_hook([scale = gradient_scale_](const at::Tensor& gradient) { return gradient * scale; });

    // What attention finds is multiplied by the root of the source's length, and so its values can be.
    std::vector<std::int64_t> lengths;
    for (const Span& sequence : input.sequences)
      lengths.insert(lengths.end(), sequence.count, sequence.count);
    const at::Tensor roots = to_tensor(lengths, device()).sqrt().to(keys.dtype()).unsqueeze(1);
    return {{keys, blend(keys, embedded) * roots}, input.sequences};
  }

  double gradient_scale_;
  Stack encoder_;
  NormedLinear encoder_exit_;
};

std::unique_ptr<Model> make_translation_model(TranslationOptions options, const ModelContext& context) {
  if (options.attention_layers() == 0)
    throw Error("--decoder-attention must be True for at least one layer, or the source is never read");
  if (options.encoder.width != options.decoder.width)
    throw Error("--encoder-embed-dim and --decoder-embed-dim must be equal");
  if (options.shares_embedding && options.output_width != options.decoder.width)
    throw Error(
        "--share-input-output-embed needs --decoder-out-embed-dim and --decoder-embed-dim to be equal");
  if (std::min(context.max_size.source, context.max_size.target) <= first_position)
    throw Error(
        "fconv takes 2 tokens fewer than --max-source-positions and --max-target-positions say, so they must "
        "be at least 3");
  options.encoder.position_rows = context.max_size.source;
  options.decoder.position_rows = context.max_size.target;
  return std::make_unique<TranslationModel>(options, context);
}

}  // namespace
}  // namespace conv_s2s

ModelFactory configure_conv_s2s(const OptionGroup& in) {
  conv_s2s::TranslationOptions options{in};
  fconv::read_layer_switches(in, "decoder-attention", "True", "attention to the source",
                             options.decoder.layers, &fconv::LayerOptions::attends_to_prompt);
  in.inheriting(Inheritance::never).unsupported({"encoder-embed-path", "decoder-embed-path"}, {});
  return
      [options](const ModelContext& context) { return conv_s2s::make_translation_model(options, context); };
}

std::vector<Architecture> conv_s2s_architectures() {
  const auto wmt = [](const char* layers) {
    return Dict{{"encoder_embed_dim", 768},
                {"decoder_embed_dim", 768},
                {"decoder_out_embed_dim", 512},
                {"encoder_layers", layers},
                {"decoder_layers", layers}};
  };
  return {
      {"fconv", {}},
      {"fconv_iwslt_de_en",
       {{"encoder_embed_dim", 256},
        {"decoder_embed_dim", 256},
        {"encoder_layers", "[(256, 3)] * 4"},
        {"decoder_layers", "[(256, 3)] * 3"}}},
      {"fconv_wmt_en_ro", {{"decoder_out_embed_dim", 512}}},
      {"fconv_wmt_en_de", wmt("[(512, 3)] * 9 + [(1024, 3)] * 4 + [(2048, 1)] * 2")},
      {"fconv_wmt_en_fr", wmt("[(512, 3)] * 6 + [(768, 3)] * 4 + [(1024, 3)] * 3 + [(2048, 1), (4096, 1)]")}};
}

}  // namespace ckpt::train
