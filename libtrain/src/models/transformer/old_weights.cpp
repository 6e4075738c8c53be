#include "models/transformer/old_weights.h"

#include <utility>

#include "fairseq/names.h"

namespace ckpt::train {

void upgrade_transformer_weights(StoredWeights& weights) {
  for (const auto& [old_name, old_tensor] : std::exchange(weights.tensors, {})) {
    for (auto& [name, tensor] : upgrade_fairseq_weight(old_name, old_tensor))
      weights.tensors[name] = std::move(tensor);
  }
}

bool predates_final_norm(const StoredWeights& weights, const std::string& prefix, const std::string& side) {
  if (weights.tensors.contains(prefix + "layer_norm.weight")) return false;
  const double version = weights.scalar(prefix + "version").value_or(1);
  return side == "encoder" ? version < 2 : version <= 2;
}

}  // namespace ckpt::train
