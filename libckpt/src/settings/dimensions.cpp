#include "settings/dimensions.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "support/strings.h"

namespace ckpt {
namespace {

struct Preset {
  std::string_view arch;
  std::int64_t embed_dim;
  std::int64_t ffn_embed_dim;
  std::int64_t layers;
};

constexpr auto fairseq_presets = std::to_array<Preset>({
    {"transformer", 512, 2048, 6},
    {"transformer_iwslt_de_en", 512, 1024, 6},
    {"transformer_wmt_en_de", 512, 2048, 6},
    {"transformer_wmt_en_de_big", 1024, 4096, 6},
    {"transformer_wmt_en_de_big_t2t", 1024, 4096, 6},
    {"transformer_vaswani_wmt_en_de_big", 1024, 4096, 6},
    {"transformer_vaswani_wmt_en_fr_big", 1024, 4096, 6},
    {"transformer_lm", 512, 2048, 6},
    {"transformer_lm_big", 1024, 4096, 12},
    {"transformer_lm_gbw", 512, 4096, 12},
    {"transformer_lm_baevski_gbw", 512, 4096, 12},
    {"transformer_lm_wiki103", 1024, 4096, 16},
    {"transformer_lm_baevski_wiki103", 1024, 4096, 16},
    {"transformer_lm_gpt", 768, 3072, 12},
    {"transformer_lm_gpt2_small", 1024, 4096, 24},
    {"roberta", 768, 3072, 12},
    {"roberta_base", 768, 3072, 12},
    {"roberta_large", 1024, 4096, 24},
    {"bart_base", 768, 3072, 6},
    {"bart_large", 1024, 4096, 12},
    {"mbart_large", 1024, 4096, 12},
});

struct Stack {
  std::optional<std::int64_t> embed_dim;
  std::optional<std::int64_t> ffn_embed_dim;
  std::set<std::int64_t> layers;
  /// The names of the lists that those layers are in. With several, the model has no one depth or width.
  std::set<std::string> lists;
  std::int64_t vocabulary = 0;
};

bool ends_with_any(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

/// `encoder_`, `decoder_`, or nothing for a model of one unnamed stack.
std::string side_of(const std::string& name) {
  if (contains(name, "sentence_encoder.") || contains(name, ".encoder.")) return "encoder_";
  return contains(name, ".decoder.") ? "decoder_" : "";
}

/// `name` starts with a dot, so that every part of it does.
void measure(const std::string& name, const Shape& shape, Stack& stack) {
  const std::vector<std::string_view> parts = split(name, ".");
  const auto list = std::ranges::find_if(parts, [](std::string_view part) {
    return is_one_of(part, {"layers", "layer", "h", "blocks", "block", "blk"});
  });
  const auto layer = list != parts.end() && list + 1 != parts.end() ? parse_integer(list[1]) : std::nullopt;
  if (layer) {
    stack.layers.insert(*layer);
    stack.lists.emplace(name.data(), list->data());
  }
  if (shape.size() != 2) return;

  if (ends_with_any(name, {".embed_tokens.weight", ".word_embeddings.weight", ".wte.weight",
                           ".tok_embeddings.weight", ".shared.weight", ".token_embd.weight"})) {
    stack.vocabulary = shape[0];
    if (!stack.ffn_embed_dim) stack.embed_dim = shape[1];
  } else if (contains(name, ".embed_tokens.embeddings.") && name.ends_with(".0.weight")) {
    stack.vocabulary += shape[0];  // one band of an adaptive input
  } else if (layer && !stack.ffn_embed_dim) {
    const bool flipped = name.ends_with(".c_fc.weight") && shape[0] < shape[1];  // GPT-2 stores [in, out]
    if (ends_with_any(name, {".fc1.weight", ".intermediate.dense.weight", ".lin1.weight", ".linear1.weight",
                             ".c_fc.weight", ".up_proj.weight", ".w1.weight", ".wi.weight", ".wi_0.weight",
                             ".ffn_up.weight"})) {
      stack.ffn_embed_dim = shape[flipped ? 1 : 0];
      stack.embed_dim = shape[flipped ? 0 : 1];
    }
  }
}

}  // namespace

std::vector<Dimension> measure_dimensions(const Inventory& inventory, const NamedSettings& settings) {
  std::map<std::string, Stack, std::greater<>> stacks;
  for (const NamedTensor& named : inventory.tensors) {
    const std::string name = '.' + named.name;
    if (named.is_weight() && named.form != Form::scales) measure(name, named.shape(), stacks[side_of(name)]);
  }
  const auto* preset =
      std::ranges::find(fairseq_presets, settings["arch"].text().value_or(""), &Preset::arch);
  const bool has_preset = inventory.layout.framework->flags && preset != fairseq_presets.end();
  // Settings such as `hidden_size` do not say which stack they mean.
  const bool has_one_stack =
      std::ranges::count_if(stacks, [](const auto& entry) { return !entry.second.layers.empty(); }) == 1;

  std::vector<Dimension> dimensions;
  std::set<std::int64_t> vocabularies;
  for (const auto& [side, stack] : stacks) {
    if (stack.vocabulary > 0 && vocabularies.insert(stack.vocabulary).second) {
      const bool is_first = vocabularies.size() == 1;
      dimensions.push_back({is_first ? "vocabulary" : side + "vocabulary", stack.vocabulary,
                            is_first ? settings["vocab_size"].integer() : std::nullopt});
    }
  }
  for (const auto& [side, stack] : stacks) {
    const auto add = [&](const std::string& name, std::optional<std::int64_t> actual,
                         std::int64_t Preset::* field, std::initializer_list<std::string_view> other_names) {
      std::optional<std::int64_t> stored = settings[name].integer();
      if (!stored && has_one_stack) stored = settings.find(other_names).value.integer();
      if (actual > 0)
        dimensions.push_back(
            {name, *actual, stored, has_preset ? std::optional(preset->*field) : std::nullopt});
    };
    if ((side.empty() && stack.layers.empty()) || stack.lists.size() > 1) continue;
    add(side + "embed_dim", stack.embed_dim, &Preset::embed_dim, {"hidden_size", "d_model", "n_embd", "dim"});
    add(side + "ffn_embed_dim", stack.ffn_embed_dim, &Preset::ffn_embed_dim,
        {"intermediate_size", "n_inner"});
    add(side + "layers", std::ssize(stack.layers), &Preset::layers,
        {"num_hidden_layers", "n_layer", "n_layers"});
  }
  return dimensions;
}

}  // namespace ckpt
