#include "models/transformer/old_weights.h"

#include <array>
#include <utility>

#include "support/strings.h"

namespace ckpt::train {
namespace {

std::string current_name(std::string name) {
  const bool in_decoder = name.starts_with("decoder.");
  name = replace_all(name, ".layer_norms.0.", ".self_attn_layer_norm.");
  name =
      replace_all(name, ".layer_norms.1.", in_decoder ? ".encoder_attn_layer_norm." : ".final_layer_norm.");
  name = replace_all(name, ".layer_norms.2.", ".final_layer_norm.");
  return name == "decoder.embed_out" ? "decoder.output_projection.weight" : name;
}

}  // namespace

void upgrade_transformer_weights(StoredWeights& weights) {
  constexpr std::array thirds{"q_proj.", "k_proj.", "v_proj."};
  for (auto& [name, tensor] : std::exchange(weights.tensors, {})) {
    if (name.ends_with("embed_positions.weights")) continue;  // sinusoids were once stored
    if (name.find(".in_proj_") == std::string::npos || tensor.shape.empty() || tensor.shape[0] % 3 != 0) {
      weights.tensors[current_name(name)] = tensor;
      continue;
    }
    tensor.shape[0] /= 3;
    for (const char* third : thirds) {
      weights.tensors[replace_all(name, "in_proj_", third)] = tensor;
      tensor.offset += tensor.shape[0] * tensor.strides[0];
    }
  }
}

bool predates_final_norm(const StoredWeights& weights, const std::string& side) {
  if (weights.tensors.contains(side + ".layer_norm.weight")) return false;
  const double version = weights.scalar(side + ".version").value_or(1);
  return side == "encoder" ? version < 2 : version <= 2;
}

}  // namespace ckpt::train
