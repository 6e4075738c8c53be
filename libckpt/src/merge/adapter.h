#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// What a LoRA adds to one module.
struct LoraLayer {
  /// As the base model names it, such as `model.layers.0.self_attn.q_proj`.
  std::string module;
  /// [rank, inputs, kernel...] and [outputs, rank, 1...].
  Tensor a;
  Tensor b;
  /// alpha / rank, or alpha / sqrt(rank) in rsLoRA.
  double scaling = 1;
  bool is_embedding = false;
  /// DoRA's norm for each output.
  std::optional<Tensor> magnitude;
  std::optional<Tensor> bias;
};

/// A tensor that takes the place of the base's: a bias, a resized embedding, or one of `modules_to_save`.
struct SavedTensor {
  std::string name;
  Tensor tensor;
  /// PEFT trained a copy of its module, so that a weight which was tied to it stayed behind.
  bool is_copy = false;
};

struct Adapter {
  /// adapter_config.json.
  Value config;
  std::vector<LoraLayer> layers;
  std::vector<SavedTensor> saved;
};

/// Throws unless the folder is a LoRA of PEFT's that merge() implements in full.
Adapter read_adapter(const Checkpoint& folder);

/// Throws, with its name, for a type or an option that merge() does not implement or has never heard of.
void refuse_unimplemented(const Value& config);

}  // namespace ckpt
