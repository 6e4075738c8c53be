#pragma once

// Quantizing to compressed-tensors' formats, which transformers and vLLM load.

#include <span>
#include <string_view>

#include "ckpt/quantize.h"
#include "compressed/row_kernels.h"

namespace ckpt::compressed {

/// Symmetric 8-bit weights with a scale for each row. Activations are scaled for each token as the model
/// runs.
struct Scheme {
  /// As `--type` spells it.
  std::string_view name;
  DType dtype;
  /// As compressed-tensors spells them.
  std::string_view number_type;
  std::string_view format;
  /// A row's largest magnitude becomes this.
  float half_range;
  simd::RowError (*round)(const float* values, float scale, std::uint8_t* codes, std::size_t count);
};

std::span<const Scheme> schemes();

/// Quantizes the linear layers of a Hugging Face folder, lazily, and declares that in its config.json.
Quantization quantize_to_scheme(Rewrite draft, const Scheme& scheme, const QuantizeOptions& options);

}  // namespace ckpt::compressed
