#include "settings/axes.h"

#include <algorithm>
#include <array>
#include <string>

#include "support/strings.h"

namespace ckpt {
namespace {

/// The modules whose weights have these rows and columns. A bias has the rows.
struct ModuleAxes {
  std::string_view modules;
  AxisKind rows;
  AxisKind columns = AxisKind::width;
};

constexpr auto module_axes = std::to_array<ModuleAxes>({
    {"embed_tokens word_embeddings wte shared tok_embeddings token_embedding token_embd embed_in embed_out "
     "lm_head lm_head.decoder predictions predictions.decoder vocab_projector output_projection proj_out "
     "decoder.fc3",
     AxisKind::vocabulary},
    {"position_embeddings position_embedding embed_positions wpe pos_embed pos_emb", AxisKind::positions},
    {"token_type_embeddings", AxisKind::token_types},
    {"q_proj wq", AxisKind::query_heads},
    {"k_proj v_proj wk wv", AxisKind::kv_heads},
    {"qkv_proj", AxisKind::fused_heads},
    {"o_proj", AxisKind::width, AxisKind::query_heads},
    {"fc1 intermediate.dense lin1 linear1 up_proj gate_proj wi wi_0 wi_1", AxisKind::feed_forward},
    {"fc2 lin2 linear2 down_proj DenseReluDense.wo", AxisKind::width, AxisKind::feed_forward},
    {"mlp.gate block_sparse_moe.gate router", AxisKind::experts},
    {"lora_A lora_A.default", AxisKind::lora_rank},
    {"lora_B lora_B.default", AxisKind::unknown, AxisKind::lora_rank},
    {"LayerNorm layer_norm layernorm_embedding input_layernorm post_attention_layernorm final_layer_norm "
     "ln_1 "
     "ln_2 ln_f model.norm",
     AxisKind::width},
});

bool is_module_among(const std::string& module, std::string_view endings) {
  return std::ranges::any_of(split(endings, " "), [&](std::string_view ending) {
    return module.ends_with(ending) && module[module.size() - ending.size() - 1] == '.';
  });
}

bool is_classifier(const std::string& module) {
  if (is_module_among(module, "classifier score classifier.out_proj classification_head.out_proj head.fc"))
    return true;
  // Inside a layer these words mean other things.
  const std::vector<std::string_view> parts = split(module, ".");
  const bool is_in_layer =
      std::ranges::any_of(parts, [](std::string_view part) { return parse_integer(part).has_value(); });
  return (contains(module, ".classification_heads.") && module.ends_with(".out_proj")) ||
         (parts.size() > 2 && parts[parts.size() - 2] == "classifier" && parse_integer(parts.back())) ||
         (!is_in_layer && is_module_among(module, "fc head heads.head"));
}

}  // namespace

AxisKind axis_of(std::string_view name, std::size_t dimension, std::size_t rank) {
  const std::string_view key = last_part(name, ".");
  if (key == "final_logits_bias") return dimension + 1 == rank ? AxisKind::vocabulary : AxisKind::unknown;
  // Its weight lies one way in GPT-2, and the other in the models that copied its names.
  if (name.ends_with("mlp.c_fc.bias")) return AxisKind::feed_forward;
  const bool is_layer_key = is_one_of(key, {"weight", "bias"}) && name.size() > key.size();
  const std::string module = '.' + std::string(is_layer_key ? name.substr(0, name.rfind('.')) : name);
  if (rank > 2) {
    if (is_module_among(module, "pos_embed position_embeddings"))
      return dimension == 1 ? AxisKind::positions : AxisKind::unknown;
    if (contains(module, ".experts.")) return dimension == 0 ? AxisKind::experts : AxisKind::unknown;
    return dimension == 1 && is_layer_key ? AxisKind::input_channels : AxisKind::unknown;
  }
  if (is_classifier(module)) return dimension == 0 ? AxisKind::classes : AxisKind::width;
  const auto* row = std::ranges::find_if(
      module_axes, [&](const ModuleAxes& each) { return is_module_among(module, each.modules); });
  return row == module_axes.end() ? AxisKind::unknown : dimension == 0 ? row->rows : row->columns;
}

std::string_view describe(AxisKind axis) {
  constexpr std::array<std::string_view, 13> words = {"",
                                                      "the vocabulary",
                                                      "the number of classes",
                                                      "the number of positions",
                                                      "the number of token types",
                                                      "the hidden size",
                                                      "the feed-forward size",
                                                      "the number or size of the attention heads",
                                                      "the number or size of the KV heads",
                                                      "the number or size of the attention heads or KV heads",
                                                      "the number of experts",
                                                      "the number of input channels",
                                                      "the LoRA rank"};
  return words.at(static_cast<std::size_t>(axis));
}

}  // namespace ckpt
