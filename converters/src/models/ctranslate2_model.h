#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// The contents of CTranslate2's model.bin.
struct CTranslate2Model {
  struct Variable {
    /// Such as `decoder/layer_0/ffn/linear_0/weight`.
    std::string name;
    Tensor tensor;
  };

  /// The kind of model, and the revision of its variables' names.
  std::string_view spec;
  std::uint32_t revision = 0;
  std::vector<Variable> variables;
};

/// The pieces of the file. Floating tensors get `dtype`. If `quantizes`, the matrices of linear layers and
/// embeddings become int8 instead, with a scale for each row.
std::vector<StoragePtr> serialize(const CTranslate2Model& model, DType dtype, bool quantizes);

}  // namespace ckpt
