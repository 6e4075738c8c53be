#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <vector>

#include "models/fconv/attention.h"
#include "nn/output_layer.h"

namespace ckpt::train::conv_s2s {

using fconv::LayerOptions;
using fconv::NormedLinear;
using fconv::Timeline;

struct StackOptions {
  /// Of the embeddings, and of attention.
  std::int64_t width = 0;
  std::vector<LayerOptions> layers;
  double dropout = 0;
  /// Of the table of positions; 0 for none.
  std::int64_t position_rows = 0;
  /// The axis of a kernel [tap, channel, output] that keeps its lengths. The first decoders had 0.
  std::int64_t normed_axis = 2;
};

/// A sum with the variance of its terms.
at::Tensor blend(const at::Tensor& left, const at::Tensor& right);

/// Embeddings, then layers of gated convolution, each with attention to an encoder if it is asked for.
class Stack {
 public:
  /// Sees the queries of each layer that attends, as attend() takes them.
  using QueryObserver = std::function<void(const at::Tensor&)>;

  Stack(const Scope& scope, StackOptions options, std::int64_t symbols);

  /// Each is [token].
  at::Tensor embed(const at::Tensor& tokens, const at::Tensor& positions, Mode mode) const;
  at::Tensor operator()(const at::Tensor& embedded, Timeline& timeline, Mode mode,
                        const KeyValues& memory = {}, const QueryObserver& observe = {}) const;

  const StackOptions& options() const { return options_; }
  const Embedding& embedding() const { return tokens_; }
  std::int64_t output_channels() const { return options_.layers.back().channels; }
  /// The elements that a training pass holds for so many tokens, computed weights included.
  std::int64_t activations(std::int64_t tokens) const;

 private:
  struct AttentionLayer {
    NormedLinear input;
    NormedLinear output;
  };

  struct Layer {
    std::optional<NormedLinear> shortcut;
    const Parameter* bias = nullptr;
    const Parameter* lengths = nullptr;
    const Parameter* directions = nullptr;
    std::optional<AttentionLayer> attention;
  };

  std::vector<Layer> declare_layers(const Scope& scope) const;

  StackOptions options_;
  // In fairseq's order, which numbers the optimizer's state.
  Embedding tokens_;
  std::optional<Embedding> positions_;
  NormedLinear entrance_;
  std::vector<Layer> layers_;
};

/// Declares the projection to the vocabulary: a normed one, or else the table of `shared` if that is not
/// null.
std::unique_ptr<OutputLayer> declare_output(const Scope& scope, std::int64_t symbols, std::int64_t width,
                                            double dropout, const Embedding* shared);

}  // namespace ckpt::train::conv_s2s
