#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "nn/ops.h"
#include "nn/parameters.h"

namespace ckpt::train {

/// Glorot's uniform distribution.
Init xavier(std::int64_t inputs, std::int64_t outputs, double gain = 1);
/// What torch.nn.Linear starts its weight and bias with.
Init fan_in_uniform(std::int64_t inputs);
/// Rows of about unit length.
Init unit_rows(std::int64_t width);

class Linear {
 public:
  Linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs);
  Linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs, Init weight,
         std::optional<Init> bias);

  at::Tensor operator()(const at::Tensor& input, const Epilogue& epilogue = {}) const;

 private:
  const Parameter& weight_;
  const Parameter* bias_;
};

class LayerNorm {
 public:
  LayerNorm(const Scope& scope, std::int64_t width);

  NormWeights weights() const { return {weight_.value, bias_.value}; }
  at::Tensor operator()(const at::Tensor& input) const { return train::layer_norm(input, weights()); }

 private:
  const Parameter& weight_;
  const Parameter& bias_;
};

/// A row for each token. The row of padding starts as zero and gets no gradient from look-ups.
class Embedding {
 public:
  Embedding(const Scope& scope, std::int64_t rows, std::int64_t width);
  /// A second name for the table of `shared`.
  Embedding(const Scope& scope, const Embedding& shared) : table_(scope.tie("weight", shared.table_)) {}

  at::Tensor operator()(const at::Tensor& tokens) const;
  at::Tensor operator()(std::span<const std::int64_t> tokens) const {
    return (*this)(to_tensor(tokens, table_.value.device()));
  }
  Parameter& table() const { return table_; }

 private:
  Parameter& table_;
};

/// Vectors for the positions of tokens.
class PositionEmbedding {
 public:
  /// Marian's sinusoids start at angle 0, and their frequencies stop one step short of fairseq's lowest.
  enum class Kind { learned, sinusoids, marian_sinusoids };

  PositionEmbedding(const Scope& scope, std::int64_t max_positions, std::int64_t width, Kind kind);

  /// For the positions of PackedTokens. Sinusoids are made to suit `like`.
  at::Tensor operator()(std::span<const std::int64_t> positions, const at::TensorOptions& like) const;

 private:
  std::int64_t width_;
  Kind kind_;
  std::optional<Embedding> learned_;
  mutable at::Tensor sinusoids_;  // grows with the longest input
  std::unique_ptr<std::mutex> growing_ = std::make_unique<std::mutex>();
};

}  // namespace ckpt::train
