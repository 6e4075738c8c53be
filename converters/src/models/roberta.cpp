#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "models/classifier.h"
#include "models/tables.h"

namespace ckpt {
namespace {

constexpr const char* token_types = "roberta.embeddings.token_type_embeddings.weight";

NamePair in_encoder(const char* fairseq, const char* huggingface) {
  return NamePair{"encoder.sentence_encoder.", "roberta."} + NamePair{fairseq, huggingface};
}

NamePair in_lm_head(const char* fairseq, const char* huggingface) {
  return NamePair{"encoder.lm_head.", "lm_head."} + NamePair{fairseq, huggingface};
}

void check_roberta_settings(Mapping& mapping) {
  mapping.require(mapping.specials[0] == fairseq_special_ids, "its special tokens are not numbered 0 to 3");
  if (!mapping.to_fairseq()) {
    mapping.require(!mapping.find("encoder.sentence_encoder.layer_norm.weight"),
                    "it normalises before each layer, not after");
    return mapping.require_setting("no_scale_embedding", true);
  }
  mapping.require(mapping.settings["layer_norm_eps"].number().value_or(1e-12) == 1e-5,
                  "its layer_norm_eps is not 1e-5");
  mapping.require_setting("position_embedding_type", "absolute");
  mapping.require_setting("pad_token_id", 1);
  mapping.require_setting("is_decoder", false);
}

/// Every token has type 0, so its embedding can be added to those of the positions once and for all.
Tensor with_token_type_added(Mapping& mapping, const Tensor& table) {
  const Tensor* type = mapping.find(token_types);
  const bool has_one_type = type && type->shape == Shape{1, table.shape[1]};
  mapping.require(!type || has_one_type, "it has more than one token type");
  const std::vector<float> addends = has_one_type ? read_floats(*type) : std::vector<float>();
  mapping.take(token_types);
  if (std::ranges::all_of(addends, [](float addend) { return addend == 0; })) return table;

  mapping.warn(
      "token_types_folded",
      fmt::format("{} is not zero, so it was added into the position table; the model computes the same",
                  token_types));
  const auto add = [addends](std::span<const float> row, std::span<std::byte> result) {
    std::vector<float> sums(row.size());
    std::ranges::transform(row, addends, sums.begin(), std::plus());
    std::memcpy(result.data(), sums.data(), result.size());
  };
  return cast(map_rows(table, DType::float32, table.shape, add), table.dtype);
}

void move_roberta_positions(Mapping& mapping) {
  const NamePair name = in_encoder("embed_positions.weight", "embeddings.position_embeddings.weight");
  const Tensor table = mapping.take_matrix(mapping.from(name));
  if (!mapping.to_fairseq()) {
    mapping.put(name.other, table);
    mapping.put(token_types, filled(0, table.dtype, {1, table.shape[1]}));
    return mapping.new_settings.set("max_position_embeddings", table.shape[0]);
  }
  mapping.put(name.fairseq, with_token_type_added(mapping, table));
  for (const char* key : {"max_positions", "tokens_per_sample"})
    mapping.new_settings.set(key, table.shape[0] - reserved_positions);
  for (const char* unused : {"embeddings.position_ids", "embeddings.token_type_ids", "pooler."})
    mapping.leave_out(std::string("roberta.") + unused);
}

/// fairseq builds a masked-LM head for every RoBERTa, and will not load a file without one.
void add_blank_lm_head(Mapping& mapping, const Tensor& embedding) {
  const std::int64_t width = embedding.shape[1];
  const auto put = [&](const char* name, float value, const Shape& shape) {
    mapping.put(in_lm_head(name, "").fairseq, filled(value, embedding.dtype, shape));
  };
  mapping.put("encoder.lm_head.weight", embedding);
  put("bias", 0, {embedding.shape[0]});
  put("dense.weight", 0, {width, width});
  put("dense.bias", 0, {width});
  put("layer_norm.weight", 1, {width});
  put("layer_norm.bias", 0, {width});
  mapping.warn(
      "blank_head",
      "it has no masked-LM head, which fairseq requires; a blank one was added, and predicts nothing");
}

void move_lm_head(Mapping& mapping, const Tensor& embedding) {
  const NamePair projection = in_lm_head("weight", "decoder.weight");
  const Tensor output = mapping.take(mapping.from(projection)).value_or(embedding);
  const bool tied = same_values(output, embedding);
  if (mapping.to_fairseq() || !tied) mapping.put(mapping.to(projection), tied ? embedding : output);
  mapping.new_settings.set(mapping.to_fairseq() ? "untie_weights_roberta" : "tie_word_embeddings",
                           mapping.to_fairseq() != tied);

  // Where transformers has two biases that differ, it uses the decoder's.
  const bool has_two = mapping.to_fairseq() && mapping.find("lm_head.decoder.bias");
  if (has_two) mapping.take("lm_head.bias");
  if (const Tensor* bias = mapping.find("encoder.lm_head.bias"); bias && !tied)
    mapping.put("lm_head.decoder.bias", *bias);
  mapping.move_weight(in_lm_head("bias", has_two ? "decoder.bias" : "bias"));
  mapping.move_module(in_lm_head("dense", "dense"));
  mapping.move_module(in_lm_head("layer_norm", "layer_norm"));
}

/// Returns whether it is a classifier.
bool map_roberta_heads(Mapping& mapping, const Tensor& embedding, std::string_view activation) {
  const bool classifies = map_classifier(mapping, "classifier.");
  // The masked-LM head of transformers always applies GELU, and fairseq's the model's activation.
  const std::string lm_head = mapping.from(in_lm_head("", ""));
  const bool has_lm_head = mapping.find(lm_head + "dense.weight") != nullptr;
  const bool differs = !activation.empty() && activation != "gelu";
  mapping.require(
      !has_lm_head || !differs || classifies,
      fmt::format("its activation is {}, which fairseq's masked-LM head applies and transformers' does not",
                  activation));
  if (has_lm_head && !differs) {
    move_lm_head(mapping, embedding);
    return classifies;
  }
  mapping.leave_out(lm_head);
  if (mapping.to_fairseq()) add_blank_lm_head(mapping, embedding);
  return classifies;
}

}  // namespace

void map_encoder(Mapping& mapping, const Family& family) {
  // A bare RobertaModel is saved without the prefix.
  for (const std::string part : {"embeddings.", "encoder.", "pooler."})
    if (mapping.to_fairseq()) mapping.rename(part, "roberta." + part);
  check_roberta_settings(mapping);

  const NamePair words = in_encoder("embed_tokens.weight", "embeddings.word_embeddings.weight");
  const NamePair layers = in_encoder("layers.", "encoder.layer.");
  const Tensor embedding = mapping.take_matrix(mapping.from(words));
  const std::string expansion =
      mapping.from(layers + NamePair{"0.fc1.weight", "0.intermediate.dense.weight"});
  mapping.new_settings.set(mapping.to({"encoder_embed_dim", "hidden_size"}), embedding.shape[1]);
  mapping.new_settings.set(mapping.to({"encoder_ffn_embed_dim", "intermediate_size"}),
                           mapping.size_of(expansion, 0));
  mapping.copy_required({"encoder_attention_heads", "num_attention_heads"});
  mapping.copy_setting({"dropout", "hidden_dropout_prob"});
  mapping.copy_setting({"attention_dropout", "attention_probs_dropout_prob"});
  mapping.copy_setting({"pooler_dropout", "classifier_dropout"});
  const std::string activation = mapping.copy_activation({"activation_fn", "hidden_act"}, family.activation);

  mapping.put(mapping.to(words), embedding);
  move_roberta_positions(mapping);
  mapping.move_module(in_encoder("layernorm_embedding", "embeddings.LayerNorm"));
  mapping.move_layers(layers, {"encoder_layers", "num_hidden_layers"}, family.column, false);
  const bool classifies = map_roberta_heads(mapping, embedding, activation);

  if (!mapping.to_fairseq()) {
    const std::string model =
        fmt::format("{}For{}", family.title, classifies ? "SequenceClassification" : "MaskedLM");
    return mapping.set({{"architectures", make_list({model})},
                        {"vocab_size", embedding.shape[0]},
                        {"type_vocab_size", 1},
                        {"layer_norm_eps", 1e-5}});
  }
  mapping.put("encoder.sentence_encoder.version", filled(3, DType::float32, {1}));
  mapping.set({{"task", "masked_lm"},
               {"criterion", "masked_lm"},
               {"sample_break_mode", "complete"},
               {"seed", 1},
               {"bpe", family.model_type == "xlm-roberta" ? "sentencepiece" : "gpt2"},
               {"sentencepiece_model", {}}});
  mapping.note(
      fmt::format("It is a fairseq RoBERTa. Load it with a dict.txt of {} entries: fairseq adds 4 special "
                  "symbols and <mask>.",
                  embedding.shape[0] - 5));
}

}  // namespace ckpt
