#pragma once
// llama.cpp's recipes, each of which gives most matrices one type and the sensitive ones more bits.

#include <span>
#include <string_view>

#include "ckpt/quantize.h"
#include "ggml/blocks.h"
#include "gguf/model.h"

namespace ckpt::gguf {

struct Mix {
  /// As `--type` spells it.
  std::string_view name;
  /// `general.file_type`
  int file_type;
  std::string_view usual_type;
  /// Of the output matrix, or of the embedding that stands in for it.
  std::string_view output_type;
  /// Of the values and the down projection in the outer eighths of the layers, and in every third between.
  std::string_view sensitive_type;
};

std::span<const Mix> mixes();

/// The type that llama-quantize gives this matrix. Null if its rows are whole blocks of none.
const ggml::BlockType* choose_type(const Mix& mix, const Model& model, const Weight& matrix,
                                   bool has_importance);

Quantization quantize_to_mix(Rewrite draft, const Mix& mix, const QuantizeOptions& options);

}  // namespace ckpt::gguf
