#include "nn/attention.h"

#include <ATen/ops/cat.h>

#include <cmath>

namespace ckpt::train {
namespace {

Linear input_projection(const Scope& scope, std::int64_t inputs, std::int64_t width,
                        std::int64_t memory_width) {
  const double gain = memory_width == width ? std::sqrt(0.5) : 1;
  return {scope, inputs, width, xavier(inputs, width, gain), fan_in_uniform(inputs)};
}

}  // namespace

void KeyValues::extend(const KeyValues& later) {
  *this =
      keys.defined() ? KeyValues{at::cat({keys, later.keys}, 2), at::cat({values, later.values}, 2)} : later;
}

void KeyValues::keep_rows(const at::Tensor& rows) {
  *this = {keys.index_select(0, rows), values.index_select(0, rows)};
}

Attention::Attention(const Scope& scope, std::int64_t width, std::int64_t memory_width, std::int64_t heads,
                     double dropout)
    : heads_(heads),
      dropout_(dropout),
      key_(input_projection(scope / "k_proj", memory_width, width, memory_width)),
      value_(input_projection(scope / "v_proj", memory_width, width, memory_width)),
      query_(input_projection(scope / "q_proj", width, width, memory_width)),
      output_(scope / "out_proj", width, width, xavier(width, width), Init{.scale = 0}) {}

at::Tensor Attention::split_heads(const at::Tensor& input) const {
  return input.unflatten(2, {heads_, -1}).transpose(1, 2);
}

KeyValues Attention::project(const at::Tensor& memory) const {
  return {split_heads(key_(memory)), split_heads(value_(memory))};
}

at::Tensor Attention::operator()(const at::Tensor& input, const KeyValues& memory, const at::Tensor& visible,
                                 Mode mode) const {
  const at::Tensor queries = split_heads(query_(input).view({memory.keys.size(0), -1, input.size(2)}));
  const at::Tensor attended = attend(queries, memory.keys, memory.values, visible, dropout_, mode);
  return output_(attended.transpose(1, 2).reshape(input.sizes()));
}

}  // namespace ckpt::train
