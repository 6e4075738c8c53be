#include "models/transformer/multilingual.h"

#include <map>

#include "ckpt/error.h"
#include "models/transformer/encoder_decoder.h"
#include "models/transformer/old_weights.h"
#include "models/transformer/parts.h"

namespace ckpt::train {
namespace {

struct SharingOptions {
  OptionGroup in;
  bool encoders = in.flag("share-encoders", "one encoder for all source languages");
  bool decoders = in.flag("share-decoders", "one decoder for all target languages");
  bool source_tables = in.flag("share-encoder-embeddings", "one table for all source languages") || encoders;
  bool target_tables = in.flag("share-decoder-embeddings", "one table for all target languages") || decoders;
};

std::string prefix_of(const Direction& direction) {
  return fmt::format("models.{}-{}.", direction.source, direction.target);
}

/// The encoders or the decoders, each declared where it is first used and named again wherever else it is.
template <typename Half>
class Halves {
 public:
  const Half& use(const std::string& key, ParameterStore& store, const Scope& scope,
                  const auto&... arguments) {
    const auto [declared, is_new] = by_key_.try_emplace(key, scope, arguments...);
    if (is_new) prefixes_[key] = scope.prefix();
    if (!is_new) store.tie_all(scope.prefix(), prefixes_.at(key));
    return declared->second;
  }

 private:
  std::map<std::string, Half> by_key_;
  std::map<std::string, std::string> prefixes_;
};

class MultilingualTransformer : public Model {
 public:
  MultilingualTransformer(EncoderDecoderOptions options, const SharingOptions& sharing,
                          const ModelContext& context)
      : options_(std::move(options)) {
    const std::vector<Direction> directions = context.task.directions();
    const bool shares_sources = sharing.source_tables || options_.shares_all;
    const bool shares_targets = sharing.target_tables || options_.shares_all;
    for (const Direction& direction : directions) {
      check_sharing(options_, *direction.source_dictionary, *direction.target_dictionary);
      if ((shares_sources &&
           !direction.source_dictionary->same_symbols(*directions.front().source_dictionary)) ||
          (shares_targets &&
           !direction.target_dictionary->same_symbols(*directions.front().target_dictionary)))
        throw Error("languages that share embeddings need one dictionary",
                    Hint{"preprocess them with the same --srcdict or --tgtdict"});

      const Scope scope = Scope(store_) / "models" / (direction.source + '-' + direction.target);
      const bool is_first = routes_.empty();
      const TransformerEncoder& encoder =
          encoders_.use(sharing.encoders ? "" : direction.source, store_, scope / "encoder", options_,
                        context, direction.source_dictionary->size(),
                        shares_sources && !is_first ? &routes_.front().encoder->embedding() : nullptr);
      const Embedding* shared = options_.shares_all           ? &encoder.embedding()
                                : shares_targets && !is_first ? &routes_.front().decoder->embedding()
                                                              : nullptr;
      const TransformerDecoder& decoder =
          decoders_.use(sharing.decoders ? "" : direction.target, store_, scope / "decoder", options_,
                        context, direction.target_dictionary->size(), shared);
      routes_.push_back({prefix_of(direction), &encoder, &decoder});
    }
  }

  at::Tensor features(const Batch& batch, Mode mode) const override {
    const Route& route = routes_.at(batch.direction);
    return (*route.decoder)(pack(batch.decoder_input, batch.target), (*route.encoder)(batch.source, mode),
                            mode);
  }

  const OutputLayer& output() const override { return routes_.front().decoder->output(); }
  const OutputLayer& output_for(const Batch& batch) const override {
    return routes_.at(batch.direction).decoder->output();
  }

  std::unique_ptr<Decoder> start_decoding(const Batch& batch) const override {
    const Route& route = routes_.at(batch.direction);
    return route.decoder->start_decoding((*route.encoder)(batch.source, Mode::evaluation));
  }

  /// The weights of directions that the task lacks are passed over, as in fairseq.
  void upgrade(StoredWeights& weights) const override {
    std::map<std::string, Tensor> kept;
    for (const Route& route : routes_) {
      StoredWeights own{weights.file};
      for (const auto& [name, tensor] : weights.tensors)
        if (name.starts_with(route.prefix)) own.tensors.emplace(name.substr(route.prefix.size()), tensor);
      upgrade_transformer_weights(own);
      prune_layers(own, "encoder.", options_.encoder);
      prune_layers(own, "decoder.", options_.decoder);
      for (const auto& [name, tensor] : own.tensors) kept.emplace(route.prefix + name, tensor);
    }
    if (!kept.empty()) weights.tensors = std::move(kept);
    weights.text = {};  // the vocabularies of one direction say nothing of the others
  }

  std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const override {
    std::int64_t bytes = 0;
    for (const Route& route : routes_)
      bytes += translation_bytes(*route.encoder, *route.decoder, shape, element_bytes);
    return bytes;
  }

 private:
  struct Route {
    std::string prefix;
    const TransformerEncoder* encoder;
    const TransformerDecoder* decoder;
  };

  EncoderDecoderOptions options_;
  Halves<TransformerEncoder> encoders_;
  Halves<TransformerDecoder> decoders_;
  /// One for each of the task's directions.
  std::vector<Route> routes_;
};

}  // namespace

ModelFactory configure_multilingual_transformer(const OptionGroup& in) {
  const EncoderDecoderOptions options = read_encoder_decoder_options(in);
  const SharingOptions sharing{in};
  in.record("share_encoder_embeddings", sharing.source_tables);
  in.record("share_decoder_embeddings", sharing.target_tables);
  return [options, sharing](const ModelContext& context) {
    return std::make_unique<MultilingualTransformer>(options, sharing, context);
  };
}

}  // namespace ckpt::train
