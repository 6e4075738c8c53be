#include "gguf/mixes.h"

#include <array>

#include "support/strings.h"

namespace ckpt::gguf {
namespace {

bool is_sensitive_layer(std::int64_t layer, std::int64_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

/// So many heads share its values that more bits for them cost next to nothing.
bool is_70b(const Model& model) {
  const Dimensions& dimensions = model.dimensions;
  return dimensions.layers == 80 && dimensions.key_value_heads < dimensions.heads &&
         is_one_of(model.family.architecture, {"llama", "qwen2"});
}

std::string_view wanted_type(const Mix& mix, const Model& model, const Weight& matrix, bool has_importance) {
  const std::int64_t layers = model.dimensions.layers;
  if (matrix.gguf == (model.dimensions.has_output ? output_name : embedding_name)) return mix.output_type;
  const bool has_values = is_one_of(matrix.module, {"attn_v", "attn_qkv"});
  const bool is_down = matrix.module == "ffn_down";
  if ((has_values || is_down) && mix.sensitive_type != mix.usual_type &&
      is_sensitive_layer(matrix.layer, layers))
    return mix.sensitive_type;
  if (has_values && mix.usual_type == "Q4_K" && is_70b(model)) return "Q5_K";
  if (is_down && mix.usual_type == "Q4_0" && has_importance && matrix.layer < layers / 8) return "Q4_1";
  return mix.usual_type;
}

/// For rows that are no multiple of 256: a type with blocks of 32, and at least as many bits.
std::string_view fallback_for(std::string_view type) {
  return type == "Q4_K" ? "Q5_0" : type == "Q5_K" ? "Q5_1" : "Q8_0";
}

}  // namespace

std::span<const Mix> mixes() {
  static constexpr auto all = std::to_array<Mix>({
      {"q8_0", 7, "Q8_0", "Q8_0", "Q8_0"},
      {"q6_k", 18, "Q6_K", "Q6_K", "Q6_K"},
      {"q5_k_m", 17, "Q5_K", "Q6_K", "Q6_K"},
      {"q4_k_m", 15, "Q4_K", "Q6_K", "Q6_K"},
      {"q4_0", 2, "Q4_0", "Q6_K", "Q4_0"},
  });
  return all;
}

const ggml::BlockType* choose_type(const Mix& mix, const Model& model, const Weight& matrix,
                                   bool has_importance) {
  const std::string_view wanted = wanted_type(mix, model, matrix, has_importance);
  for (const std::string_view name : {wanted, fallback_for(wanted)}) {
    const ggml::BlockType* type = ggml::block_type_named(name);
    if (matrix.shape.back() % static_cast<std::int64_t>(type->values) == 0) return type;
  }
  return nullptr;
}

}  // namespace ckpt::gguf
