#pragma once

#include "ckpt/quantize.h"

namespace ckpt::cli {

class Document;

/// The types that were used, and the tensors with the largest error, or `all` of them.
void print_quantization(const Quantization& quantization, bool all);
void add_quantization(Document& out, const Quantization& quantization);

}  // namespace ckpt::cli
