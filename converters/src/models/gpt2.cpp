#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "models/tables.h"

namespace ckpt {
namespace {

/// GPT-2 does not multiply its embeddings by the root of their width, so its table must hold the product.
Tensor times_root_of_width(const Tensor& table) {
  const auto multiply = [](std::span<const float> row, std::span<std::byte> result) {
    const float root = std::sqrt(static_cast<float>(row.size()));
    std::vector<float> products(row.size());
    std::ranges::transform(row, products.begin(), [&](float value) { return value * root; });
    std::memcpy(result.data(), products.data(), result.size());
  };
  return cast(map_rows(table, DType::float32, table.shape, multiply), table.dtype);
}

void gpt2_to_fairseq(Mapping& mapping) {
  // A bare GPT2Model is saved without the prefix.
  for (const std::string part : {"wte.", "wpe.", "h.", "ln_f."}) mapping.rename(part, "transformer." + part);
  for (const std::string& name : mapping.names_below("transformer.h."))
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias"))
      mapping.take(name);  // causal masks
  mapping.require_setting("layer_norm_epsilon", 1e-5);
  mapping.require_setting("scale_attn_weights", true);
  mapping.require_setting("scale_attn_by_inverse_layer_idx", false);

  const Tensor words = mapping.take_matrix("transformer.wte.weight");
  const Tensor output = mapping.find("lm_head.weight") ? mapping.take_matrix("lm_head.weight") : words;
  const bool tied = mapping.settings["tie_word_embeddings"].boolean() != false && same_values(output, words);
  const Tensor table = renumbered(words, mapping.specials[1], Direction::to_fairseq);
  const Tensor positions = mapping.take_matrix("transformer.wpe.weight");
  mapping.put("decoder.version", filled(3, DType::float32, {1}));
  mapping.put("decoder.embed_tokens.weight", table);
  mapping.put("decoder.embed_positions.weight", with_reserved_rows(positions));
  mapping.put("decoder.output_projection.weight",
              tied ? table : renumbered(output, mapping.specials[1], Direction::to_fairseq));

  mapping.set({{"task", "language_modeling"},
               {"tokens_per_sample", positions.shape[0]},
               {"max_target_positions", positions.shape[0]},
               {"decoder_embed_dim", words.shape[1]},
               {"decoder_input_dim", words.shape[1]},
               {"decoder_output_dim", words.shape[1]},
               {"decoder_ffn_embed_dim", mapping.size_of("transformer.h.0.mlp.c_fc.weight", 1)},
               {"decoder_normalize_before", true},
               {"decoder_learned_pos", true},
               {"no_scale_embedding", true},
               {"share_decoder_input_output_embed", tied}});
  mapping.note(
      fmt::format("It is a fairseq language model. Its dictionary must come to {} symbols, with the 4 "
                  "special ones first.",
                  table.shape[0]));
}

void gpt2_from_fairseq(Mapping& mapping) {
  mapping.require(mapping.is_on("decoder_normalize_before"), "it normalises after each layer, not before");
  const Tensor words = mapping.take_matrix("decoder.embed_tokens.weight");
  const Tensor output = mapping.take("decoder.output_projection.weight").value_or(words);
  const bool is_scaled = !mapping.is_on("no_scale_embedding");
  const bool tied = !is_scaled && same_values(output, words);
  const Tensor table = renumbered(is_scaled ? times_root_of_width(words) : words, mapping.specials[1],
                                  Direction::from_fairseq);
  const Tensor positions = take_positions(mapping, "decoder.", "max_target_positions", words);
  mapping.put("transformer.wte.weight", table);
  mapping.put("transformer.wpe.weight", positions);
  if (!tied) mapping.put("lm_head.weight", renumbered(output, mapping.specials[1], Direction::from_fairseq));

  mapping.set({{"architectures", make_list({"GPT2LMHeadModel"})},
               {"vocab_size", table.shape[0]},
               {"n_positions", positions.shape[0]},
               {"n_embd", words.shape[1]},
               {"n_inner", mapping.size_of("decoder.layers.0.fc1.weight", 0)},
               {"layer_norm_epsilon", 1e-5},
               {"tie_word_embeddings", tied}});
  mapping.copy_setting({"dropout", "embd_pdrop"});
}

}  // namespace

void map_decoder(Mapping& mapping, const Family& family) {
  (mapping.to_fairseq() ? gpt2_to_fairseq : gpt2_from_fairseq)(mapping);
  mapping.copy_required({"decoder_attention_heads", "n_head"});
  mapping.copy_setting({"dropout", "resid_pdrop"});
  mapping.copy_setting({"attention_dropout", "attn_pdrop"});
  mapping.copy_activation({"activation_fn", "activation_function"},
                          mapping.to_fairseq() ? family.activation : "relu");
  mapping.move_layers({"decoder.layers.", "transformer.h."}, {"decoder_layers", "n_layer"}, family.column,
                      false);
  mapping.move_module({"decoder.layer_norm", "transformer.ln_f"});
}

}  // namespace ckpt
