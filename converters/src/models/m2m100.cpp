#include <fmt/format.h>

#include <array>

#include "models/mapping.h"

namespace ckpt {
namespace {

// transformers kept fairseq's names within a layer.
constexpr NamePair same(std::string_view name) { return {name, name}; }

constexpr std::array encoder_modules = {same("self_attn.k_proj"),
                                        same("self_attn.v_proj"),
                                        same("self_attn.q_proj"),
                                        same("self_attn.out_proj"),
                                        same("self_attn_layer_norm"),
                                        same("fc1"),
                                        same("fc2"),
                                        same("final_layer_norm")};
constexpr std::array decoder_modules = {same("self_attn.k_proj"),
                                        same("self_attn.v_proj"),
                                        same("self_attn.q_proj"),
                                        same("self_attn.out_proj"),
                                        same("self_attn_layer_norm"),
                                        same("encoder_attn.k_proj"),
                                        same("encoder_attn.v_proj"),
                                        same("encoder_attn.q_proj"),
                                        same("encoder_attn.out_proj"),
                                        same("encoder_attn_layer_norm"),
                                        same("fc1"),
                                        same("fc2"),
                                        same("final_layer_norm")};
constexpr std::array final_norm = {same("layer_norm")};
constexpr std::array shared_settings = {same("dropout"),
                                        same("attention_dropout"),
                                        same("activation_dropout"),
                                        same("encoder_layerdrop"),
                                        same("decoder_layerdrop"),
                                        NamePair{"max_source_positions", "max_position_embeddings"},
                                        NamePair{"max_target_positions", "max_position_embeddings"}};
constexpr auto embeddings = std::to_array<NamePair>({
    {"encoder.embed_tokens.weight", "model.shared.weight"},
    {"encoder.embed_tokens.weight", "model.encoder.embed_tokens.weight"},
    {"decoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"},
    {"decoder.output_projection.weight", "lm_head.weight"},
});

void check_fairseq_settings(Mapping& mapping) {
  const auto is_on = [&](const std::string& name) { return mapping.settings[name].boolean() == true; };
  for (const std::string side : {"encoder", "decoder"}) {
    mapping.require(is_on(side + "_normalize_before"),
                    fmt::format("its {} normalises after each layer, not before", side));
    mapping.require(!is_on(side + "_learned_pos"), fmt::format("its {} has learned positions", side));
  }
  mapping.require(!is_on("no_token_positional_embeddings"), "it has no positions");
  mapping.require(!is_on("cross_self_attention"), "it uses cross_self_attention");
  mapping.require(!is_on("layernorm_embedding"), "it normalises its embeddings");
}

/// Returns the one embedding that all of its names must hold.
Tensor take_embedding(Mapping& mapping) {
  std::optional<Tensor> embedding;
  for (const NamePair& names : embeddings) {
    const std::string name(names.on(mapping.source()));
    if (embedding) {
      mapping.require(mapping.take_alias(name, *embedding), name + " is not the shared embedding");
    } else {
      embedding = mapping.take(name);
    }
  }
  if (!embedding || embedding->shape.size() != 2) throw Error("it lacks a token embedding");
  return *embedding;
}

void move_stack(Mapping& mapping, const std::string& side, const Tensor& embedding) {
  const std::string prefixes[] = {side + '.', "model." + side + '.'};
  const NamePair prefix = {prefixes[0], prefixes[1]};
  const std::string source(prefix.on(mapping.source()));
  mapping.new_settings.set(side + (mapping.to_fairseq() ? "_ffn_embed_dim" : "_ffn_dim"),
                           mapping.size_of(source + "layers.0.fc1.weight", 0));
  mapping.require(mapping.size_of(source + "layers.0.fc1.weight", 1) == embedding.shape[1],
                  "its " + side + " is not as wide as its embedding");
  mapping.copy_required(same(side + "_attention_heads"));
  if (mapping.to_fairseq()) {
    mapping.take(source + "embed_positions.weights");  // sinusoids, which both sides compute
    // Without version 3, fairseq would drop the final norm.
    mapping.put(side + ".version", filled(3, DType::float32, {1}));
    mapping.put(side + ".embed_tokens.weight", embedding);
    mapping.new_settings.set(side + "_embed_dim", embedding.shape[1]);
    mapping.new_settings.set(side + "_normalize_before", true);
  }
  const auto modules = side == "encoder" ? std::span<const NamePair>(encoder_modules) : decoder_modules;
  mapping.new_settings.set(side + "_layers",
                           mapping.move_layers({prefixes[0] + "layers.", prefixes[1] + "layers."}, modules));
  mapping.move_modules(prefix, final_norm);
}

}  // namespace

Value map_m2m100(Mapping& mapping) {
  const Value& settings = mapping.settings;
  // A bare M2M100Model is saved without the prefix.
  for (const std::string part : {"shared.", "encoder.", "decoder."}) {
    if (mapping.to_fairseq()) mapping.rename(part, "model." + part);
  }
  const Tensor embedding = take_embedding(mapping);
  if (mapping.to_fairseq()) {
    mapping.require(settings["pad_token_id"].integer().value_or(1) == 1, "its pad_token_id is not 1");
    mapping.new_settings = {{"arch", "transformer"},
                            {"task", "translation"},
                            {"criterion", "cross_entropy"},
                            {"data", "."},
                            // fairseq's overrides only replace keys that exist.
                            {"source_lang", {}},
                            {"target_lang", {}},
                            {"share_all_embeddings", true},
                            {"no_scale_embedding", settings["scale_embedding"].boolean() == false}};
    mapping.note(
        fmt::format("It is a fairseq transformer. Its dictionary must come to {} symbols, with the 4 special "
                    "ones and any "
                    "language tokens.",
                    embedding.shape[0]));
  } else {
    check_fairseq_settings(mapping);
    mapping.put("model.shared.weight", embedding);
    mapping.new_settings = {{"architectures", make_list({"M2M100ForConditionalGeneration"})},
                            {"model_type", "m2m_100"},
                            {"vocab_size", embedding.shape[0]},
                            {"d_model", embedding.shape[1]},
                            {"scale_embedding", settings["no_scale_embedding"].boolean() != true},
                            {"tie_word_embeddings", true},
                            {"is_encoder_decoder", true},
                            {"bos_token_id", 0},
                            {"pad_token_id", 1},
                            {"eos_token_id", 2},
                            {"decoder_start_token_id", 2},
                            {"encoder_layerdrop", 0.0},
                            {"decoder_layerdrop", 0.0}};
  }
  mapping.copy_activation({"activation_fn", "activation_function"}, "relu");
  mapping.copy_settings(shared_settings);
  move_stack(mapping, "encoder", embedding);
  move_stack(mapping, "decoder", embedding);
  if (mapping.to_fairseq()) mapping.put("decoder.output_projection.weight", embedding);
  return mapping.finish(mapping.to_fairseq() ? "fairseq's transformer" : "transformers' M2M100");
}

}  // namespace ckpt
