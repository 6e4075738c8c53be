#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ckpt/error.h"
#include "container/json_values.h"
#include "container/output_files.h"
#include "layout/inventory.h"
#include "models/ctranslate2_model.h"
#include "models/exports.h"
#include "models/model_text.h"
#include "models/models.h"
#include "models/tables.h"
#include "support/bytes.h"
#include "support/strings.h"

namespace ckpt {
namespace {

template <typename Number>
Tensor scalar(DType dtype, Number number) {
  std::string bytes;
  append(bytes, number);
  return make_tensor(dtype, {}, make_storage(std::move(bytes)));
}

/// From a state dict's name: `decoder.layer_0.ffn.layer_norm.weight` is
/// `decoder/layer_0/ffn/layer_norm/gamma`.
std::string variable_name(std::string_view name) {
  std::string path = replace_all(name, ".", "/");
  if (!contains(path, "norm")) return path;
  return replace_all(replace_all(path, "/weight", "/gamma"), "/bias", "/beta");
}

/// Gives a fairseq model's stacks CTranslate2's names, and turns its settings into variables.
class CTranslate2Mapping {
 public:
  explicit CTranslate2Mapping(Mapping& mapping)
      : mapping_(mapping), structure_(structure_of(mapping, "CTranslate2")) {}

  /// The weights, which also become the draft's graph.
  Value map_weights() {
    mapping_.require_setting("cross_self_attention", false);
    if (structure_ == Structure::encoder) {
      map_stack("encoder", "encoder.sentence_encoder.", "max_positions");
      mapping_.leave_out("encoder.lm_head.");
    }
    if (structure_ == Structure::encoder_decoder) map_stack("encoder", "encoder.", "max_source_positions");
    if (structure_ != Structure::encoder) map_stack("decoder", "decoder.", "max_target_positions");
    mapping_.leave_out("classification_heads.");
    return mapping_.finish("CTranslate2");
  }

  CTranslate2Model model(const Value& weights) const {
    CTranslate2Model model =
        structure_ == Structure::encoder   ? CTranslate2Model{"TransformerEncoderSpec", 1, settings_}
        : structure_ == Structure::decoder ? CTranslate2Model{"TransformerDecoderSpec", 8, settings_}
                                           : CTranslate2Model{"TransformerSpec", 7, settings_};
    for (const auto& [name, value] : weights.fields()->entries)
      model.variables.push_back({variable_name(*name.text()), *value.tensor()});
    return model;
  }

 private:
  void map_stack(const std::string& side, const std::string& fairseq_prefix,
                 std::string_view position_limit) {
    const NamePair prefix{fairseq_prefix, side + '.'};
    const bool is_decoder = side == "decoder";
    const Tensor words = mapping_.take_matrix(fairseq_prefix + "embed_tokens.weight");
    mapping_.put(side + (is_decoder ? ".embeddings.weight" : ".embeddings_0.weight"),
                 table_of(words, is_decoder));
    mapping_.put(side + ".position_encodings.encodings",
                 take_positions(mapping_, fairseq_prefix, position_limit, words));
    describe_stack(side, mapping_.size_of(fairseq_prefix + "layers.0.fc1.weight", 1));

    for (const char* norm : {"layernorm_embedding", "layer_norm"})
      if (mapping_.find(fairseq_prefix + norm + ".weight")) mapping_.move_module(prefix + same_name(norm));
    mapping_.move_layers(prefix + NamePair{"layers.", "layer_"}, {}, {&Module::ctranslate2},
                         is_decoder && structure_ == Structure::encoder_decoder);
    if (is_decoder) map_output(words);
  }

  void map_output(const Tensor& words) {
    for (const std::string end : {"in", "out"})
      if (const auto matrix = mapping_.take("decoder.project_" + end + "_dim.weight"))
        mapping_.put("decoder.project_" + end + ".weight", *matrix);
    const bool has_own = mapping_.find("decoder.output_projection.weight") != nullptr;
    mapping_.put("decoder.projection.weight",
                 table_of(has_own ? mapping_.take_matrix("decoder.output_projection.weight") : words, true));
    if (const auto bias = mapping_.take("decoder.output_projection.bias"); bias && !bias->shape.empty())
      mapping_.put("decoder.projection.bias",
                   renumbered(*bias, mapping_.specials[1], Direction::from_fairseq));
  }

  /// In transformers' numbering, so that ids agree with its tokenizers. Equal tables become one.
  Tensor table_of(const Tensor& table, bool is_target) {
    for (const auto& [earlier, mapped] : tables_)
      if (same_values(earlier, table)) return mapped;
    return tables_
        .emplace_back(table,
                      renumbered(table, mapping_.specials.at(is_target ? 1 : 0), Direction::from_fairseq))
        .second;
  }

  void describe_stack(const std::string& side, std::int64_t width) {
    const auto set = [&](const char* name, Tensor value) {
      settings_.push_back({side + '/' + name, std::move(value)});
    };
    const Value& settings = mapping_.settings;
    const std::int64_t heads = settings[side + "_attention_heads"].integer().value_or(0);
    mapping_.require(heads > 0 && heads < 1 << 15,
                     fmt::format("its settings do not give {}_attention_heads", side));
    set("num_heads", scalar(DType::int16, static_cast<std::int16_t>(heads)));
    // Old RoBERTas say that they normalise before, and mean their embeddings.
    const bool is_roberta = structure_ == Structure::encoder;
    const bool is_pre_norm = is_roberta
                                 ? mapping_.find("encoder.sentence_encoder.layer_norm.weight") != nullptr
                                 : mapping_.is_on(side + "_normalize_before");
    set("pre_norm", scalar(DType::int8, is_pre_norm));
    const bool is_scaled = !settings["no_scale_embedding"].boolean().value_or(is_roberta);
    set("scale_embeddings", scalar(DType::float32, is_scaled ? std::sqrt(static_cast<float>(width)) : 1.0F));

    constexpr std::array<std::string_view, 6> activations{"relu", "gelu_accurate", "swish", "gelu",
                                                          "",     "tanh"};
    const std::string_view activation =
        settings["activation_fn"].text().value_or(is_roberta ? "gelu" : "relu");
    const auto* known =
        std::ranges::find(activations, activation == "gelu_fast" ? "gelu_accurate" : activation);
    if (side == "decoder" || is_roberta)
      mapping_.require(known != activations.end(), fmt::format("its activation is {}", activation));
    set("activation", scalar(DType::int8, static_cast<std::int8_t>(known - activations.begin())));
    if (side != "decoder") return;
    // fairseq aligns by the mean of all heads of the last layer.
    set("alignment_layer", scalar(DType::int16, std::int16_t{-1}));
    set("alignment_heads", scalar(DType::int16, std::int16_t{0}));
  }

  Mapping& mapping_;
  Structure structure_;
  std::vector<std::pair<Tensor, Tensor>> tables_;
  std::vector<CTranslate2Model::Variable> settings_;
};

std::string vocabulary_file(const Vocabulary& vocabulary) {
  const std::vector<std::string> spellings = huggingface_spellings(vocabulary);
  const std::vector<std::int32_t> ids = vocabulary.huggingface_ids();
  std::vector<Value> symbols(ids.size() -
                             static_cast<std::size_t>(std::ranges::count(ids, Vocabulary::absent)));
  for (std::size_t row = 0; row < ids.size(); ++row)
    if (ids[row] != Vocabulary::absent) symbols.at(static_cast<std::size_t>(ids[row])) = spellings[row];
  return to_json(make_list(std::move(symbols)), JsonStyle::indented);
}

/// Tokens from transformers' tokenizers have their special ones already; those from SentencePiece or BPE do
/// not.
Dict ctranslate2_config(Mapping& mapping, Structure structure) {
  const Vocabulary& target = mapping.text->target;
  const std::vector<std::string> spellings = huggingface_spellings(target);
  const auto special = [&](Special id) {
    return spellings.at(target.huggingface_specials.at(id) < 0 ? eos_id : id);
  };
  Dict config{{"bos_token", special(bos_id)},
              {"eos_token", special(eos_id)},
              {"unk_token", special(unk_id)},
              {"layer_norm_epsilon", 1e-5}};
  if (structure != Structure::encoder_decoder) return config;

  const Framing framing = framing_of(mapping.settings, mapping.text);
  const SentenceFormat& source = framing.source;
  const bool is_framed = target.tokenizer.is_from_huggingface;
  const bool ends_on_language = framing.decoder_start != "</s>";
  const bool starts_on_bos = source.prefix == std::vector<std::string>{"<s>"};
  config.set("add_source_bos", !is_framed && starts_on_bos);
  config.set("add_source_eos", !is_framed && !ends_on_language);
  config.set(
      "decoder_start_token",
      ends_on_language ? Value() : special(mapping.settings["arch"].text() == "marian" ? pad_id : eos_id));

  mapping.note(is_framed          ? "Give it the tokens of transformers' tokenizer, special ones included."
               : ends_on_language ? "Give it subwords, followed by </s> and the source language's token."
               : source.prefix.empty() || starts_on_bos
                   ? "Give it subwords; it adds the special tokens."
                   : fmt::format("Give it subwords, after {}; it adds </s>.", source.prefix.front()));
  if (!framing.left_to_caller.empty())
    mapping.note(fmt::format("It has several directions, so give it {}.", framing.left_to_caller));
  if (ends_on_language || framing.forced_first)
    mapping.note("Give the target language's token as target_prefix.");
  return config;
}

FileContents text_files(const ModelText& text, Structure structure) {
  FileContents files;
  const bool is_shared = text.source.tokenizer.files == text.target.tokenizer.files;
  for (const auto& [name, contents] : text.source.tokenizer.files)
    files[is_shared ? name : "source." + name] = contents;
  for (const auto& [name, contents] : text.target.tokenizer.files)
    files[is_shared ? name : "target." + name] = contents;
  if (structure != Structure::encoder_decoder) {
    files["vocabulary.json"] = vocabulary_file(text.target);
  } else if (text.source.symbols == text.target.symbols) {
    files["shared_vocabulary.json"] = vocabulary_file(text.target);
  } else {
    files["source_vocabulary.json"] = vocabulary_file(text.source);
    files["target_vocabulary.json"] = vocabulary_file(text.target);
  }
  return files;
}

}  // namespace

std::uint64_t export_to_ctranslate2(WriteJob& job) {
  Mapping mapping = start_export(job.draft, "CTranslate2");
  const Structure structure = structure_of(mapping, "CTranslate2");
  if (!mapping.text)
    throw Error("CTranslate2 needs the model's vocabulary, and none comes with it",
                Hint{"put its dict.*.txt files beside a checkpoint, or its tokenizer into a folder"});
  CTranslate2Mapping names(mapping);
  const Value weights = names.map_weights();
  const CTranslate2Model model = names.model(weights);
  replace_root(job.draft, weights);

  const DType stored = main_dtype(take_inventory(job.draft.checkpoint), 2).value_or(DType::float32);
  std::vector<PlannedFile> files{
      {"model.bin",
       serialize(model, stored == DType::float64 ? DType::float32 : stored, job.options.quantize)}};
  FileContents beside = text_files(*mapping.text, structure);
  beside["config.json"] = to_json(ctranslate2_config(mapping, structure), JsonStyle::indented);
  for (const auto& [name, contents] : beside) files.push_back({name, {make_storage(contents)}});
  return write_folder(std::move(files), job);
}

}  // namespace ckpt
