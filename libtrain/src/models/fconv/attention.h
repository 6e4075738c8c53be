#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "models/fconv/options.h"
#include "models/fconv/timeline.h"
#include "nn/layers.h"

namespace ckpt::train::fconv {

/// First weights that keep the variance of inputs of which a share `dropout` is dropped.
Init keeping_variance(std::int64_t inputs, double dropout = 0);
/// A layer that starts with such weights, and a bias of zeros.
Linear make_linear(const Scope& scope, std::int64_t inputs, std::int64_t outputs, double dropout = 0);

/// A linear layer that learns the length of each row of its weight apart from the direction.
class NormedLinear {
 public:
  NormedLinear(const Scope& scope, std::int64_t inputs, std::int64_t outputs, double dropout = 0);

  at::Tensor operator()(const at::Tensor& input, Timeline& timeline, const Epilogue& epilogue = {}) const;

 private:
  const Parameter& bias_;
  const Parameter& lengths_;
  const Parameter& directions_;
};

/// Sets the lengths of every normed weight in freshly drawn `flat` weights to those of its directions.
void match_lengths_to_directions(const ParameterStore& store, const at::Tensor& flat);

/// What makes queries, keys or values: one layer, or three with gated linear units between them.
class Projection {
 public:
  Projection(const Scope& scope, std::int64_t inputs, std::int64_t outputs, const AttentionOptions& options);

  at::Tensor operator()(const at::Tensor& input, Timeline& timeline) const;

 private:
  /// Empty if inputs are not projected.
  std::vector<NormedLinear> layers_;
};

/// The projections of one head that downsamples, or of all the heads of an attention that does not.
struct HeadGroup {
  HeadGroup(const Scope& scope, std::int64_t inputs, std::int64_t width, std::int64_t outputs,
            const AttentionOptions& options);

  Projection query;
  Projection key;
  Projection value;
  NormedLinear output;
};

class PromptAttention {
 public:
  PromptAttention(const Scope& scope, std::int64_t channels, std::int64_t width,
                  const AttentionOptions& options);

  /// Readies the encoder's output for this layer, once for all tokens.
  KeyValues read(const KeyValues& encoded, Timeline& timeline) const;
  /// Adds what it finds to `residual`.
  at::Tensor operator()(const at::Tensor& queries, const KeyValues& prompt, const at::Tensor& residual,
                        Timeline& timeline) const;

 private:
  std::int64_t heads_;
  HeadGroup projections_;
};

/// Attention to strictly earlier tokens, even in an encoder, with its own residual connection and norm.
class SelfAttention {
 public:
  SelfAttention(const Scope& scope, std::int64_t channels, std::int64_t width,
                const AttentionOptions& options);

  at::Tensor operator()(const at::Tensor& input, Timeline& timeline) const;

 private:
  std::int64_t heads_in_group_;
  std::vector<HeadGroup> groups_;
  /// Of heads that downsample.
  std::optional<NormedLinear> joining_;
  Linear query_;
  Linear key_;
  Linear value_;
  LayerNorm norm_;
};

}  // namespace ckpt::train::fconv
