#include "nn/layers.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "nn/packing.h"

namespace ckpt::train {
namespace {

/// All the sines, then all the cosines.
at::Tensor make_sinusoids(std::int64_t rows, std::int64_t width, PositionEmbedding::Kind kind) {
  const bool is_marian = kind == PositionEmbedding::Kind::marian_sinusoids;
  const std::int64_t half = width / 2;
  const double decay =
      std::log(10000.0) / static_cast<double>(std::max<std::int64_t>(is_marian ? half : half - 1, 1));
  const at::Tensor times = at::arange(rows, at::kFloat) - (is_marian ? first_position : 0);
  const at::Tensor angles = times.outer((at::arange(half, at::kFloat) * -decay).exp());
  at::Tensor table = at::cat({angles.sin(), angles.cos(), at::zeros({rows, width % 2})}, 1);
  table[pad_token].zero_();
  return table;
}

}  // namespace

Init xavier(std::int64_t inputs, std::int64_t outputs, double gain) {
  return {Init::Kind::uniform, gain * std::sqrt(6 / static_cast<double>(inputs + outputs))};
}

Init fan_in_uniform(std::int64_t inputs) { return {Init::Kind::uniform, 1 / std::sqrt(inputs)}; }

Init unit_rows(std::int64_t width) { return {Init::Kind::normal, 1 / std::sqrt(width)}; }

Linear::Linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs)
    : Linear(scope, inputs, outputs, fan_in_uniform(inputs), fan_in_uniform(inputs)) {}

Linear::Linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs, Init weight,
               std::optional<Init> bias)
    : weight_(scope.add("weight", {outputs, inputs}, weight).used_as(Parameter::Use::only_projection)),
      bias_(bias ? &scope.add("bias", {outputs}, *bias) : nullptr) {}

at::Tensor Linear::operator()(const at::Tensor& input, const Epilogue& epilogue) const {
  return weight_.packed ? packed_linear(input, *weight_.packed, value_of(bias_), epilogue)
                        : train::linear(input, weight_.value, value_of(bias_), epilogue);
}

LayerNorm::LayerNorm(const Scope& scope, std::int64_t width)
    : weight_(scope.add("weight", {width}, {.scale = 1})), bias_(scope.add("bias", {width}, {.scale = 0})) {}

Embedding::Embedding(const Scope& scope, std::int64_t rows, std::int64_t width)
    : table_(scope.add("weight", {rows, width}, unit_rows(width))) {
  table_.init.zero_row = pad_token;
}

at::Tensor Embedding::operator()(const at::Tensor& tokens) const {
  return embed(table_.value, tokens, pad_token);
}

PositionEmbedding::PositionEmbedding(const Scope& scope, std::int64_t max_positions, std::int64_t width,
                                     Kind kind)
    : width_(width), kind_(kind) {
  if (kind == Kind::learned) {
    learned_.emplace(scope, first_position + max_positions, width);
  } else {
    scope.add_marker("_float_tensor", 0);
  }
}

at::Tensor PositionEmbedding::operator()(std::span<const std::int64_t> positions,
                                         const at::TensorOptions& like) const {
  const at::Tensor indices = to_tensor(positions, like.device());
  if (learned_) return (*learned_)(indices);

  const std::int64_t rows = positions.empty() ? 0 : std::ranges::max(positions) + 1;
  const std::scoped_lock lock(*growing_);
  if (!sinusoids_.defined() || sinusoids_.size(0) < rows) {
    // Whole blocks, so that a row's bits do not depend on the inputs that came before.
    constexpr std::int64_t block = 1024;
    sinusoids_ = make_sinusoids((rows / block + 1) * block, width_, kind_).to(like.device(), like.dtype());
  }
  return at::embedding(sinusoids_, indices);
}

}  // namespace ckpt::train
