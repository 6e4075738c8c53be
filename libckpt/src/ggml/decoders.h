#pragma once

#include "ggml/layouts.h"

namespace ckpt::ggml {

// Each fills `out` with the values of one block.
void decode_block(const Q40& block, float* out);
void decode_block(const Q41& block, float* out);
void decode_block(const Q50& block, float* out);
void decode_block(const Q51& block, float* out);
void decode_block(const Q80& block, float* out);
void decode_block(const IQ4NL& block, float* out);
void decode_block(const MXFP4& block, float* out);
void decode_block(const Q2K& block, float* out);
void decode_block(const Q3K& block, float* out);
void decode_block(const Q4K& block, float* out);
void decode_block(const Q5K& block, float* out);
void decode_block(const Q6K& block, float* out);
void decode_block(const IQ4XS& block, float* out);

}  // namespace ckpt::ggml
