#pragma once
// Rotary positions. Each way throws at a scaling that the other side would compute otherwise.

#include "gguf/model.h"

namespace ckpt::gguf {

/// Sets the keys under `rope.`, and returns the tensors of factors that the scaling needs.
Dict rope_to_gguf(const Family& family, const Value& config, const Dimensions& dimensions, const Keys& keys);

/// Adds the settings to `config`, under the names that transformers 4 and 5 both read.
void rope_to_transformers(const Model& model, Dict& config);

}  // namespace ckpt::gguf
