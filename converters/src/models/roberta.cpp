#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "model/storages.h"
#include "models/mapping.h"
#include "support/bytes.h"

namespace ckpt {
namespace {

constexpr NamePair words = {"encoder.sentence_encoder.embed_tokens.weight",
                            "roberta.embeddings.word_embeddings.weight"};
constexpr NamePair positions = {"encoder.sentence_encoder.embed_positions.weight",
                                "roberta.embeddings.position_embeddings.weight"};
constexpr NamePair layers = {"encoder.sentence_encoder.layers.", "roberta.encoder.layer."};
constexpr NamePair lm_head = {"encoder.lm_head.", "lm_head."};
constexpr NamePair classifier = {"classification_heads.sentence_classification_head.", "classifier."};
constexpr const char* token_types = "roberta.embeddings.token_type_embeddings.weight";

constexpr auto embedding_modules = std::to_array<NamePair>(
    {{"encoder.sentence_encoder.layernorm_embedding", "roberta.embeddings.LayerNorm"}});
constexpr auto layer_modules = std::to_array<NamePair>({
    {"self_attn.k_proj", "attention.self.key"},
    {"self_attn.v_proj", "attention.self.value"},
    {"self_attn.q_proj", "attention.self.query"},
    {"self_attn.out_proj", "attention.output.dense"},
    {"self_attn_layer_norm", "attention.output.LayerNorm"},
    {"fc1", "intermediate.dense"},
    {"fc2", "output.dense"},
    {"final_layer_norm", "output.LayerNorm"},
});
constexpr auto lm_head_modules = std::to_array<NamePair>({{"dense", "dense"}, {"layer_norm", "layer_norm"}});
constexpr auto classifier_modules = std::to_array<NamePair>({{"dense", "dense"}, {"out_proj", "out_proj"}});
constexpr auto dropouts = std::to_array<NamePair>({{"dropout", "hidden_dropout_prob"},
                                                   {"attention_dropout", "attention_probs_dropout_prob"},
                                                   {"pooler_dropout", "classifier_dropout"}});

/// The first real token has position 2.
constexpr std::int64_t reserved_positions = 2;

std::string name_on(Side side, NamePair prefix, std::string_view rest = "") {
  return fmt::format("{}{}", prefix.on(side), rest);
}

void check_settings(Mapping& mapping) {
  const Value& settings = mapping.settings;
  if (mapping.to_fairseq()) {
    mapping.require(settings["layer_norm_eps"].number().value_or(1e-12) == 1e-5,
                    "its layer_norm_eps is not 1e-5");
    mapping.require(settings["position_embedding_type"].text().value_or("absolute") == "absolute",
                    "its positions are not absolute");
    mapping.require(settings["pad_token_id"].integer().value_or(1) == 1, "its pad_token_id is not 1");
    mapping.require(settings["is_decoder"].boolean() != true, "it is set up as a decoder");
  } else {
    mapping.require(!mapping.find("encoder.sentence_encoder.layer_norm.weight"),
                    "it normalises before each layer, not after");
    mapping.require(settings["no_scale_embedding"].boolean() != false, "it scales its embeddings");
  }
}

/// Every token has type 0, so its embedding can be added to those of the positions once and for all.
Tensor with_token_type_added(Mapping& mapping, const Tensor& table, const Tensor& type) {
  const auto doubles = [](const Tensor& tensor) {
    return read_all(*values_of(cast(tensor, DType::float64)));
  };
  const std::string row = doubles(type);
  std::string sums = doubles(table);
  bool is_zero = true;
  for (std::size_t at = 0; at < sums.size(); at += sizeof(double)) {
    const auto addend = load<double>(&row[at % row.size()]);
    const double sum = load<double>(&sums[at]) + addend;
    std::memcpy(&sums[at], &sum, sizeof sum);
    is_zero = is_zero && addend == 0;
  }
  if (is_zero) return table;
  mapping.warn(fmt::format(
      "{} is not zero, so it was added into the position table; the model computes the same", token_types));
  return cast(make_tensor(DType::float64, table.shape, make_storage(std::move(sums))), table.dtype);
}

void move_positions(Mapping& mapping, const Tensor& embedding) {
  const std::int64_t width = embedding.shape[1];
  if (!mapping.to_fairseq()) {
    mapping.move_weight(positions.fairseq, positions.huggingface);
    return mapping.put(token_types, filled(0, embedding.dtype, {1, width}));
  }
  const Tensor* type = mapping.find(token_types);
  const Tensor* table = mapping.find(std::string(positions.huggingface));
  const bool has_one_type = type && type->shape == Shape{1, width};
  mapping.require(!type || has_one_type, "it has more than one token type");
  if (has_one_type && table && table->shape.size() == 2 && table->shape[1] == width) {
    mapping.put(std::string(positions.fairseq), with_token_type_added(mapping, *table, *type));
    mapping.take(std::string(positions.huggingface));
    mapping.take(token_types);
  } else {
    mapping.move_weight(positions.huggingface, positions.fairseq);
  }
  for (const char* unused : {token_types, "roberta.embeddings.position_ids",
                             "roberta.embeddings.token_type_ids", "roberta.pooler."}) {
    mapping.leave_out(unused);
  }
}

/// fairseq builds a masked-LM head for every RoBERTa, and will not load a file without one.
void add_blank_lm_head(Mapping& mapping, const Tensor& embedding) {
  const std::int64_t width = embedding.shape[1];
  const auto put = [&](const char* name, float value, const Shape& shape) {
    mapping.put(name_on(Side::fairseq, lm_head, name), filled(value, embedding.dtype, shape));
  };
  mapping.put(name_on(Side::fairseq, lm_head, "weight"), embedding);
  put("bias", 0, {embedding.shape[0]});
  put("dense.weight", 0, {width, width});
  put("dense.bias", 0, {width});
  put("layer_norm.weight", 1, {width});
  put("layer_norm.bias", 0, {width});
  mapping.warn(
      "it has no masked-LM head, which fairseq requires; a blank one was added, and predicts nothing");
}

void move_lm_head(Mapping& mapping, const Tensor& embedding) {
  constexpr NamePair projection = {"encoder.lm_head.weight", "lm_head.decoder.weight"};
  const std::string source_projection(projection.on(mapping.source()));
  const Tensor output = mapping.find(source_projection) ? *mapping.find(source_projection) : embedding;
  const bool tied = mapping.take_alias(source_projection, embedding);
  if (mapping.to_fairseq() || !tied)
    mapping.put(std::string(projection.on(mapping.target())), tied ? embedding : output);
  mapping.new_settings.set(mapping.to_fairseq() ? "untie_weights_roberta" : "tie_word_embeddings",
                           mapping.to_fairseq() != tied);

  if (const Tensor* bias = mapping.find(name_on(mapping.source(), lm_head, "bias"))) {
    if (!mapping.to_fairseq() && !tied) mapping.put("lm_head.decoder.bias", *bias);
    // Where the two differ, the decoder's is the one that transformers uses.
    const std::optional<Tensor> used = mapping.take("lm_head.decoder.bias");
    mapping.put(name_on(mapping.target(), lm_head, "bias"), used.value_or(*bias));
    mapping.take(name_on(mapping.source(), lm_head, "bias"));
  } else {
    mapping.move_weight("lm_head.decoder.bias", name_on(mapping.target(), lm_head, "bias"));
  }
  mapping.move_modules(lm_head, lm_head_modules);
}

void set_sizes(Mapping& mapping, const Tensor& embedding) {
  const Side from = mapping.source();
  const auto set = [&](NamePair name, std::int64_t size) {
    mapping.new_settings.set(name.on(mapping.target()), size);
  };
  const std::int64_t rows = mapping.size_of(std::string(positions.on(from)), 0);
  set({"encoder_embed_dim", "hidden_size"}, embedding.shape[1]);
  set({"encoder_ffn_embed_dim", "intermediate_size"},
      mapping.size_of(
          name_on(from, layers, from == Side::fairseq ? "0.fc1.weight" : "0.intermediate.dense.weight"), 0));
  set({"encoder_layers", "num_hidden_layers"}, mapping.count_layers(name_on(from, layers)));
  set({"max_positions", "max_position_embeddings"}, mapping.to_fairseq() ? rows - reserved_positions : rows);
  if (mapping.to_fairseq()) set({"tokens_per_sample", ""}, rows - reserved_positions);
}

void describe_for_fairseq(Mapping& mapping, std::int64_t vocabulary, std::int64_t classes) {
  const bool is_xlm = mapping.settings["model_type"].text() == "xlm-roberta";
  const Dict flags = {{"arch", "roberta"},
                      {"task", "masked_lm"},
                      {"criterion", "masked_lm"},
                      {"data", "."},
                      {"sample_break_mode", "complete"},
                      {"seed", 1},
                      {"bpe", is_xlm ? "sentencepiece" : "gpt2"},
                      {"sentencepiece_model", {}},
                      {"load_checkpoint_heads", classes > 0}};
  for (const auto& [key, value] : flags.entries) mapping.new_settings.set(*key.text(), value);
  mapping.put("encoder.sentence_encoder.version", filled(3, DType::float32, {1}));
  mapping.note(
      fmt::format("It is a fairseq RoBERTa. Load it with a dict.txt of {} entries: fairseq adds 4 special "
                  "symbols and <mask>.",
                  vocabulary - 5));
}

void describe_for_huggingface(Mapping& mapping, std::int64_t vocabulary, std::int64_t classes) {
  const bool is_xlm = mapping.settings["bpe"].text() == "sentencepiece" ||
                      mapping.settings["task"].text() == "multilingual_masked_lm";
  const std::string model =
      fmt::format("{}RobertaFor{}", is_xlm ? "XLM" : "", classes > 0 ? "SequenceClassification" : "MaskedLM");
  Dict config = {{"architectures", make_list({model})},
                 {"model_type", is_xlm ? "xlm-roberta" : "roberta"},
                 {"vocab_size", vocabulary},
                 {"type_vocab_size", 1},
                 {"layer_norm_eps", 1e-5},
                 {"bos_token_id", 0},
                 {"pad_token_id", 1},
                 {"eos_token_id", 2}};
  if (classes > 0) config.set("num_labels", classes);
  mapping.new_settings.entries.insert(mapping.new_settings.entries.begin(), config.entries.begin(),
                                      config.entries.end());
}

}  // namespace

Value map_roberta(Mapping& mapping) {
  // A bare RobertaModel is saved without the prefix.
  for (const std::string part : {"embeddings.", "encoder.", "pooler."}) {
    if (mapping.to_fairseq()) mapping.rename(part, "roberta." + part);
  }
  const Side from = mapping.source();
  const Tensor* found = mapping.find(std::string(words.on(from)));
  if (!found || found->shape.size() != 2 || found->element_count() == 0)
    throw Error(fmt::format("it lacks the matrix {}", words.on(from)));
  const Tensor embedding = *found;

  check_settings(mapping);
  set_sizes(mapping, embedding);
  mapping.copy_required({"encoder_attention_heads", "num_attention_heads"});
  mapping.copy_activation({"activation_fn", "hidden_act"}, "gelu");
  mapping.copy_settings(dropouts);

  mapping.move_weight(words.on(from), words.on(mapping.target()));
  move_positions(mapping, embedding);
  mapping.move_modules({}, embedding_modules);
  mapping.move_layers(layers, layer_modules);
  if (mapping.to_fairseq() && !mapping.find("lm_head.dense.weight")) {
    add_blank_lm_head(mapping, embedding);
  } else {
    move_lm_head(mapping, embedding);
  }
  const std::int64_t classes = mapping.size_of(name_on(from, classifier, "out_proj.weight"), 0);
  if (classes > 0) {
    mapping.move_modules(classifier, classifier_modules);
    mapping.require(mapping.settings["pooler_activation_fn"].text().value_or("tanh") == "tanh",
                    "its classification head does not use tanh");
  }
  mapping.leave_out("classification_heads.");

  (mapping.to_fairseq() ? describe_for_fairseq : describe_for_huggingface)(mapping, embedding.shape[0],
                                                                           classes);
  return mapping.finish(mapping.to_fairseq() ? "fairseq's RoBERTa" : "transformers' RoBERTa");
}

}  // namespace ckpt
