#include "analysis/parameter_order.h"

#include <algorithm>
#include <array>

#include "analysis/scan.h"
#include "layout/folder_inventory.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The words of a model's names, so that of two siblings the one that is declared first comes first.
struct DeclarationOrder {
  std::string_view model_types;
  std::string_view words;
};

// tests/interop/toolkit/test_triage.py proves each row with transformers.
constexpr auto declaration_orders = std::to_array<DeclarationOrder>({
    {"llama mistral qwen2 qwen3 gemma",
     "model embed_tokens layers self_attn q_proj k_proj v_proj o_proj q_norm k_norm mlp gate_proj up_proj "
     "down_proj input_layernorm post_attention_layernorm norm lm_head score weight bias"},
    {"bert roberta xlm-roberta",
     "bert roberta embeddings word_embeddings position_embeddings token_type_embeddings encoder layer "
     "attention self query key value intermediate output dense LayerNorm layer_norm out_proj pooler cls "
     "predictions transform decoder seq_relationship lm_head classifier qa_outputs weight bias"},
    {"distilbert",
     "distilbert embeddings word_embeddings position_embeddings LayerNorm transformer layer attention q_lin "
     "k_lin v_lin out_lin sa_layer_norm ffn lin1 lin2 output_layer_norm pre_classifier classifier qa_outputs "
     "vocab_transform vocab_layer_norm vocab_projector weight bias"},
    {"gpt2", "transformer wte wpe h ln_1 attn c_attn ln_2 mlp c_fc c_proj ln_f lm_head score weight bias"},
    {"bart mbart m2m_100",
     "model shared encoder decoder embed_tokens embed_positions layers self_attn k_proj v_proj q_proj dense "
     "out_proj self_attn_layer_norm encoder_attn encoder_attn_layer_norm fc1 fc2 final_layer_norm "
     "layernorm_embedding layer_norm lm_head classification_head weight bias"},
    {"t5 mt5",
     "shared encoder decoder embed_tokens block layer SelfAttention EncDecAttention DenseReluDense q k v o "
     "relative_attention_bias wi wi_0 wi_1 wo layer_norm final_layer_norm lm_head weight"},
});

bool is_buffer(const NamedTensor& named) {
  const DType dtype = named.tensor().dtype;
  if ((!is_floating(dtype) && !is_complex(dtype)) || named.is_for_loader()) return true;
  return named.form == Form::mask || named.form == Form::spectral_vector || named.form == Form::attribute ||
         is_one_of(last_part(named.name, "."),
                   {"running_mean", "running_var", "inv_freq", "final_logits_bias", "masked_bias"});
}

std::vector<std::size_t> first_names_of(const Inventory& inventory) {
  const Ledger ledger = draw_up_ledger(inventory, 0);
  std::vector<WeightFacts> facts;
  try {
    facts = scan_weights(inventory, ledger, {.duplicates = true}, Progress::unwatched());
  } catch (const Error&) {
    // verify asks this of damaged files too.
    facts = guess_copies(inventory, ledger);
  }
  std::vector<std::size_t> names;
  for (std::size_t name = 0; name < facts.size(); ++name)
    names.push_back(facts[name].copy_of.value_or(ledger.names[name].first));
  return names;
}

/// False if a name has a word that the row lacks.
bool sort_as_declared(std::vector<std::size_t>& names, const Inventory& inventory,
                      const DeclarationOrder& row) {
  const std::vector<std::string_view> words = split(row.words, " ");
  std::vector<std::pair<std::vector<std::int64_t>, std::size_t>> ranked;
  for (const std::size_t name : names) {
    std::vector<std::int64_t> ranks;
    for (const std::string_view part : split(inventory.tensors[name].name, ".")) {
      const auto word = std::ranges::find(words, part);
      if (word == words.end() && !parse_integer(part)) return false;
      ranks.push_back(parse_integer(part).value_or(word - words.begin()));
    }
    ranked.emplace_back(std::move(ranks), name);
  }
  std::ranges::sort(ranked);
  std::ranges::transform(ranked, names.begin(), [](const auto& entry) { return entry.second; });
  return true;
}

}  // namespace

ParameterOrder parameter_order(const Checkpoint& checkpoint, const Inventory& inventory) {
  ParameterOrder order;
  order.first_names = first_names_of(inventory);
  for (std::size_t name = 0; name < inventory.tensors.size(); ++name) {
    const NamedTensor& named = inventory.tensors[name];
    if (named.is_weight() && !is_buffer(named) && order.first_names[name] == name)
      order.names.push_back(name);
  }
  const FolderFile* main = main_file(checkpoint.source);
  const std::string& format = (main && main->checkpoint ? *main->checkpoint : checkpoint).source.format;
  if (!format.starts_with("safetensors") && !(main && main->name.ends_with(".index.json"))) return order;

  order.is_kept = false;
  const Value type = checkpoint.source.metadata["config"]["model_type"];
  const auto* row = std::ranges::find_if(declaration_orders, [&](const DeclarationOrder& each) {
    return std::ranges::count(split(each.model_types, " "), type.text().value_or("")) > 0;
  });
  order.is_known = row != declaration_orders.end() && sort_as_declared(order.names, inventory, *row);
  return order;
}

}  // namespace ckpt
