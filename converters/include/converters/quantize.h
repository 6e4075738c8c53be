#pragma once

#include <string>
#include <vector>

#include "ckpt/quantize.h"

namespace ckpt {

struct QuantizationType {
  /// As `--type` spells it.
  std::string name;
  /// The one of output_formats() that holds it.
  std::string format;
};

std::vector<QuantizationType> quantization_types();

/// Quantizes a model's matrices, lazily. For GGUF's types the draft is a GGUF model, or a Hugging Face
/// folder, which is mapped to one first.
Quantization quantize(Rewrite draft, const QuantizeOptions& options);

}  // namespace ckpt
