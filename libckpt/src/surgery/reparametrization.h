#pragma once

// Pruning, weight norm and spectral norm store a weight as parts, from which each forward pass computes it.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

struct Reparametrization {
  enum class Kind : std::uint8_t { pruning, weight_norm, spectral_norm };
  Kind kind = Kind::pruning;
  /// The names of the parts: the values first, then the mask, or the norm `g`, or `u` and `v`.
  std::vector<std::string> names;
  std::vector<Tensor> parts;

  /// The weight that the module uses in eval mode.
  Tensor folded() const;
};

/// Null for a name that a state dict lacks.
using TensorLookup = std::function<const Tensor*(const std::string&)>;

/// How `weight` is stored, under the names of torch.nn.utils' hooks or of its parametrizations.
std::optional<Reparametrization> reparametrization_of(const std::string& weight, const TensorLookup& find);

/// `conv.weight`, of `conv.weight_v` or `conv.parametrizations.weight.original`. Empty for other names.
std::string weight_of_part(const std::string& name);

}  // namespace ckpt
