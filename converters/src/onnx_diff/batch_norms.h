#pragma once

// Exporters fold a batch norm into the layer before it:
//   scale = gamma / sqrt(variance + epsilon),  weight *= scale,  bias = (bias - mean) * scale + beta.
// These do so in float32 and in that order, as both of PyTorch's do, and so arrive at the same bits.

#include <array>
#include <optional>
#include <vector>

#include "layout/inventory.h"

namespace ckpt::onnx {

/// The commonest first. Neither a state dict nor the folded graph has the layer's own.
inline constexpr std::array usual_epsilons = {1e-5F, 1e-3F, 1e-4F, 1e-6F, 2e-5F};

struct BatchNorm {
  /// With its final dot.
  std::string module;
  /// Its running mean and variance, and then its weight and bias if it has any.
  std::vector<const NamedTensor*> tensors;
  std::vector<float> mean;
  std::vector<float> variance;
  std::vector<float> gamma;
  std::vector<float> beta;

  float deviation(std::size_t channel, float epsilon) const;
  float bias(std::size_t channel, float scale, float layer_bias) const;
};

/// Reads their values. `weights` are those of one model.
std::vector<BatchNorm> find_batch_norms(const std::vector<const NamedTensor*>& weights);

struct Layer {
  Tensor weight;
  std::optional<Tensor> bias;
  std::size_t channel_axis = 0;
};

/// One weight and the bias of each of a layer's first channels: enough to tell which norm was folded into it.
struct LayerSample {
  explicit LayerSample(const Layer& layer);

  std::vector<float> weights;
  std::vector<float> biases;
};

/// The relative distance of `exported` from `layer`, with `norm` folded into it unless that is null.
double folding_error(const LayerSample& layer, const BatchNorm* norm, float epsilon,
                     const LayerSample& exported);

/// PyTorch's square root may be one step from the nearest float. `exported` only settles which step it took.
Layer folded(const Layer& layer, const BatchNorm& norm, float epsilon, const Layer& exported);

}  // namespace ckpt::onnx
