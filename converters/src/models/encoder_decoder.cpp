#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/views.h"
#include "models/classifier.h"
#include "models/tables.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr std::array<const char*, 2> stack_names{"encoder", "decoder"};
constexpr std::array<const char*, 2> position_limits{"max_source_positions", "max_target_positions"};

NamePair in_stack(const std::string& side, const std::string& name) {
  return NamePair{side + '.', "model." + side + '.'} + same_name(name);
}

bool is_marian(const Family& family) { return family.positions == Positions::marian_sinusoids; }
/// It may hold Marian's own model, or fairseq's.
bool has_marian_class(const Family& family) { return family.model_type == "marian"; }
/// FSMT is transformers' port of fairseq's own transformer, and kept the most of it.
bool is_fsmt(const Family& family) { return family.model_type == "fsmt"; }

/// With rows of `value` at the end, if it has fewer than `rows`.
Tensor padded(const Tensor& table, std::int64_t rows, float value = 0) {
  if (table.shape[0] >= rows) return table;
  Shape missing = table.shape;
  missing[0] = rows - table.shape[0];
  return stacked({table, filled(value, table.dtype, missing)});
}

/// The three tables that have a row for each symbol.
struct SymbolTables {
  Tensor source;
  Tensor target;
  Tensor output;
  bool shares_output = same_values(target, output);
  bool shares_all = shares_output && same_values(source, target);

  void renumber(const Mapping& mapping) {
    const Direction direction = mapping.to_fairseq() ? Direction::to_fairseq : Direction::from_fairseq;
    target = renumbered(target, mapping.specials[1], direction);
    source = shares_all ? target : renumbered(source, mapping.specials[0], direction);
    output = shares_output ? target : renumbered(output, mapping.specials[1], direction);
  }
};

NamePair output_name(const Family& family) {
  return {"decoder.output_projection.weight",
          is_fsmt(family) ? "model.decoder.output_projection.weight" : "lm_head.weight"};
}

/// A file may hold a shared table under any one of its names.
SymbolTables take_symbol_tables(Mapping& mapping, const Family& family) {
  const std::string source = mapping.from(in_stack("encoder", "embed_tokens.weight"));
  const std::string target = mapping.from(in_stack("decoder", "embed_tokens.weight"));
  const std::string output = mapping.from(output_name(family));
  std::map<std::string, Tensor> stored;
  for (const std::string& name : {std::string("model.shared.weight"), source, target, output})
    if (mapping.find(name)) stored.emplace(name, mapping.take_matrix(name));
  const auto first_of = [&](std::initializer_list<std::string> names) {
    const auto* found =
        std::ranges::find_if(names, [&](const std::string& name) { return stored.contains(name); });
    return found == names.end() ? mapping.take_matrix(*names.begin()) : stored.at(*found);
  };

  SymbolTables tables{first_of({source, "model.shared.weight", target, output}),
                      first_of({target, "model.shared.weight", source, output}),
                      first_of({output, "model.shared.weight", target, source})};
  // Tables that are equal by chance must not become one in training.
  if (mapping.settings["tie_word_embeddings"].boolean() == false && stored.contains(output))
    tables.shares_output = tables.shares_all = false;
  tables.renumber(mapping);
  return tables;
}

void put_symbol_tables(Mapping& mapping, const Family& family, const SymbolTables& tables, bool classifies) {
  const NamePair source = in_stack("encoder", "embed_tokens.weight");
  const NamePair target = in_stack("decoder", "embed_tokens.weight");
  if (mapping.to_fairseq()) {
    mapping.put(source.fairseq, tables.source);
    mapping.put(target.fairseq, tables.target);
    mapping.put(output_name(family).fairseq, tables.output);
    return mapping.set({{"share_all_embeddings", tables.shares_all},
                        {"share_decoder_input_output_embed", tables.shares_output}});
  }

  // Marian's class takes two sizes, but its beam search only one.
  const std::int64_t symbols = std::max(tables.source.shape[0], tables.target.shape[0]);
  mapping.require(has_marian_class(family) || tables.source.shape[0] == tables.target.shape[0],
                  "its source and target have different vocabularies");
  for (const std::string_view key : family.vocabulary_keys) mapping.new_settings.set(key, symbols);
  mapping.new_settings.set("tie_word_embeddings", tables.shares_all);
  if (has_marian_class(family))
    mapping.new_settings.set("share_encoder_decoder_embeddings", tables.shares_all);
  if (tables.shares_all || !has_marian_class(family)) mapping.put("model.shared.weight", tables.target);
  if (tables.shares_all) return;
  mapping.put(source.other, padded(tables.source, symbols));
  mapping.put(target.other, padded(tables.target, symbols));
  if (!classifies) mapping.put(output_name(family).other, padded(tables.output, symbols));
}

/// Only Marian's output has a bias that is not zero.
void map_output_bias(Mapping& mapping, const Family& family, const SymbolTables& tables) {
  const NamePair name{"decoder.output_projection.bias", "final_logits_bias"};
  const std::int64_t symbols = tables.output.shape[0];
  Tensor values = filled(0, tables.output.dtype, {symbols});
  if (const std::optional<Tensor> bias = mapping.take(mapping.from(name));
      bias && bias->element_count() > 0) {
    const auto is_zero = [](float value) { return value == 0; };
    mapping.require(is_marian(family) || std::ranges::all_of(read_floats(*bias), is_zero),
                    fmt::format("its {} is not zero", mapping.from(name)));
    values = renumbered(make_tensor(bias->dtype, {static_cast<std::int64_t>(bias->element_count())},
                                    contiguous(*bias).storage),
                        mapping.specials[1],
                        mapping.to_fairseq() ? Direction::to_fairseq : Direction::from_fairseq);
    mapping.require(values.shape[0] == symbols,
                    fmt::format("its {} has not one value for each symbol", mapping.from(name)));
  }
  if (mapping.to_fairseq() && is_marian(family)) mapping.put(name.fairseq, values);
  if (mapping.to_fairseq() || !has_marian_class(family)) return;
  constexpr float never = -1e4;
  const Tensor row = contiguous(padded(values, tables.source.shape[0], never));
  mapping.put(name.other, make_tensor(row.dtype, {1, row.shape[0]}, row.storage));
}

/// Where a file holds sinusoids, transformers uses those, whatever they are.
void drop_stored_sinusoids(Mapping& mapping, const Family& family, const std::string& name) {
  mapping.take(name + 's');
  const std::int64_t first = has_marian_class(family) ? 0 : reserved_positions;
  mapping.require(mapping.find(name) || has_marian_class(family) == is_marian(family),
                  fmt::format("it has lost its {}", name));
  if (mapping.size_of(name, 0) <= first) return;
  const Tensor table = mapping.take_matrix(name);
  const Tensor stored = rows_of(table, first, table.shape[0] - first);
  const Tensor computed = sinusoids(family.positions, stored.shape[0], stored.shape[1], DType::float32);
  constexpr float tolerance = 0.01F;  // for bf16
  mapping.require(
      std::ranges::equal(read_floats(stored), read_floats(computed),
                         [](float left, float right) { return std::abs(left - right) < tolerance; }),
      fmt::format("its {} are not the usual sinusoids", name));
}

void positions_to_fairseq(Mapping& mapping, const Family& family) {
  for (std::size_t side = 0; side < 2; ++side) {
    const NamePair name = in_stack(stack_names.at(side), "embed_positions.weight");
    const bool is_learned = family.positions == Positions::learned;
    mapping.new_settings.set(fmt::format("{}_learned_pos", stack_names.at(side)), is_learned);
    if (is_learned) {
      mapping.new_settings.set(position_limits.at(side), mapping.size_of(name.other, 0) - reserved_positions);
      mapping.copy_setting({"max_positions", "max_position_embeddings"});  // for the sentence tasks
      mapping.move_weight(name);
    } else {
      mapping.copy_setting({position_limits.at(side), "max_position_embeddings"}, 1024);
      drop_stored_sinusoids(mapping, family, name.other);
    }
  }
}

/// transformers has one limit for both stacks.
void positions_from_fairseq(Mapping& mapping, const Family& family, const Tensor& embedding) {
  const bool is_borrowed = has_marian_class(family) && !is_marian(family);
  const bool holds_any = family.positions == Positions::learned || is_borrowed;
  mapping.require(holds_any || !mapping.is_on("no_token_positional_embeddings"), "it has no positions");
  std::vector<Tensor> tables;
  for (std::size_t side = 0; side < 2; ++side) {
    const std::string prefix = fmt::format("{}.", stack_names.at(side));
    const Tensor* learned = mapping.find(prefix + "embed_positions.weight");
    mapping.require(holds_any || !learned, fmt::format("its {} has learned positions", stack_names.at(side)));
    tables.push_back(
        learned ? mapping.take_matrix(prefix + "embed_positions.weight")
                : with_reserved_rows(take_positions(mapping, prefix, position_limits.at(side), embedding)));
  }
  const std::int64_t rows = std::max(tables[0].shape[0], tables[1].shape[0]);
  mapping.new_settings.set("max_position_embeddings", rows - reserved_positions);

  const std::int64_t first = is_borrowed ? reserved_positions : 0;
  for (std::size_t side = 0; holds_any && side < 2; ++side)
    mapping.put(in_stack(stack_names.at(side), "embed_positions.weight").other,
                rows_of(padded(tables[side], rows), first, rows - first));
  if (is_borrowed)
    mapping.warn(
        "positions_not_saved",
        "its positions are not Marian's, and save_pretrained() would leave them out; to save it from "
        "transformers, first set model._keys_to_ignore_on_save = None");
}

void map_stack(Mapping& mapping, const Family& family, const std::string& side, std::int64_t width) {
  const std::string expansion = mapping.from(in_stack(side, "layers.0.fc1.weight"));
  mapping.require(mapping.size_of(expansion, 1) == width, "its " + side + " is not as wide as its embedding");
  mapping.new_settings.set(mapping.to({side + "_ffn_embed_dim", side + "_ffn_dim"}),
                           mapping.size_of(expansion, 0));
  mapping.copy_required(same_name(side + "_attention_heads"));
  mapping.copy_setting(same_name(side + "_layerdrop"), 0.0);
  if (mapping.to_fairseq()) {
    // Without version 3, fairseq would drop the final norm.
    mapping.put(side + ".version", filled(3, DType::float32, {1}));
    mapping.set({{side + "_embed_dim", width}, {side + "_normalize_before", family.is_pre_norm}});
  } else {
    mapping.require(mapping.is_on(side + "_normalize_before") == family.is_pre_norm,
                    "its encoder and decoder normalise at different places");
  }
  if (family.normalizes_embeddings) mapping.move_module(in_stack(side, "layernorm_embedding"));
  mapping.move_layers(in_stack(side, "layers."), same_name(side + "_layers"), family.column,
                      side == "decoder");
  if (family.is_pre_norm) mapping.move_module(in_stack(side, "layer_norm"));
}

/// How the model is given its sentences as the folder's tokenizer would give them.
Dict task_for(const Mapping& mapping, const Family& family) {
  if (mapping.languages.empty() || mapping.new_settings.find("own_task"))
    return {{"prepend_bos", family.model_type == "bart"}};
  const bool is_mbart = family.model_type == "mbart";
  // The first mBART has the language after each sentence, and starts decoding from it.
  if (is_mbart && mapping.settings["decoder_start_token_id"].integer() != eos_id)
    return {{"own_task", "translation_from_pretrained_bart"}, {"langs", join(mapping.languages, ",")}};
  return {{"own_task", "translation_multi_simple_epoch"},
          {"langs", make_list({mapping.languages.begin(), mapping.languages.end()})},
          {"lang_tok_style", is_mbart ? "mbart" : "multilingual"},
          {"encoder_langtok", "src"},
          {"decoder_langtok", true}};
}

void describe_translator_for_fairseq(Mapping& mapping, const Family& family, const SymbolTables& tables) {
  if (is_marian(family)) {
    mapping.require_setting("decoder_start_token_id", mapping.specials[1][pad_id]);
  } else {
    mapping.require_setting("pad_token_id", 1);
    mapping.require_setting("eos_token_id", 2);
    if (family.model_type != "mbart") mapping.require_setting("decoder_start_token_id", 2);
  }
  mapping.set(task_for(mapping, family));
  // fairseq's overrides only replace keys that exist.
  mapping.set({{"task", "translation"},
               {"source_lang", {}},
               {"target_lang", {}},
               {"layernorm_embedding", family.normalizes_embeddings},
               {"no_scale_embedding",
                !mapping.settings["scale_embedding"].boolean().value_or(family.scales_embeddings)}});
  mapping.note(is_marian(family) ? "It is in fairseq's layout, for ckpt's own commands. fairseq has no "
                                   "Marian model, and cannot load it."
                                 : fmt::format("It is a fairseq {}. Its target dictionary must come to {} "
                                               "symbols, with the 4 special ones and any language tokens.",
                                               family.normalizes_embeddings ? "BART" : "transformer",
                                               tables.target.shape[0]));
}

void describe_translator_for_huggingface(Mapping& mapping, const Family& family, std::int64_t width,
                                         bool classifies) {
  mapping.require_setting("cross_self_attention", false);
  const char* const use = classifies                 ? "ForSequenceClassification"
                          : has_marian_class(family) ? "MTModel"
                                                     : "ForConditionalGeneration";
  mapping.set({{"architectures", make_list({fmt::format("{}{}", family.title, use)})},
               {"is_encoder_decoder", true},
               {"d_model", width},
               {"scale_embedding", !mapping.is_on("no_scale_embedding")}});
  // transformers no longer reads it, but converters of other runtimes do.
  if (family.normalizes_embeddings) mapping.new_settings.set("normalize_before", family.is_pre_norm);
}

}  // namespace

void map_encoder_decoder(Mapping& mapping, const Family& family) {
  // A model without a head is saved without the prefix.
  for (const std::string part : {"shared.", "encoder.", "decoder."})
    if (mapping.to_fairseq()) mapping.rename(part, "model." + part);
  const bool numbers_as_fairseq = mapping.specials == std::array{fairseq_special_ids, fairseq_special_ids};
  mapping.require(numbers_as_fairseq || is_marian(family), "its special tokens are not numbered 0 to 3");

  const SymbolTables tables = take_symbol_tables(mapping, family);
  const std::int64_t width = tables.source.shape[1];
  const bool classifies = family.normalizes_embeddings && map_classifier(mapping, "classification_head.");
  put_symbol_tables(mapping, family, tables, classifies);
  map_output_bias(mapping, family, tables);
  if (mapping.to_fairseq()) {
    positions_to_fairseq(mapping, family);
    describe_translator_for_fairseq(mapping, family, tables);
  } else {
    positions_from_fairseq(mapping, family, tables.source);
    describe_translator_for_huggingface(mapping, family, width, classifies);
  }

  mapping.copy_activation({"activation_fn", "activation_function"},
                          mapping.to_fairseq() ? family.activation : "relu");
  for (const char* dropout : {"dropout", "attention_dropout", "activation_dropout"})
    mapping.copy_setting(same_name(dropout));
  if (family.normalizes_embeddings) mapping.copy_setting({"pooler_dropout", "classifier_dropout"});
  for (const char* side : stack_names) map_stack(mapping, family, side, width);
}

}  // namespace ckpt
