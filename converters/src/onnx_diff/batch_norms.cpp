#include "onnx_diff/batch_norms.h"

#include <cmath>
#include <unordered_map>

#include "kernels/numbers.h"
#include "model/storages.h"
#include "model/views.h"
#include "surgery/computed.h"

namespace ckpt::onnx {
namespace {

/// Rounds each step by itself, which no compiler may then fuse with the next.
float rounded(double value) { return static_cast<float>(value); }

std::vector<float> floats_of(const Tensor& tensor) {
  std::vector<float> values;
  for_each_value(tensor, [&](std::uint64_t, double value) { values.push_back(rounded(value)); });
  return values;
}

/// How many elements lie between one channel and the next.
std::uint64_t channel_stride(const Layer& layer) {
  return row_major_strides(layer.weight.shape)[layer.channel_axis];
}

std::vector<float> biases_of(const Layer& layer) {
  return layer.bias ? floats_of(*layer.bias) : std::vector<float>(layer.weight.shape[layer.channel_axis]);
}

}  // namespace

float BatchNorm::deviation(std::size_t channel, float epsilon) const {
  return std::sqrt(variance[channel] + epsilon);
}

float BatchNorm::bias(std::size_t channel, float scale, float layer_bias) const {
  return rounded(double{layer_bias - mean[channel]} * scale) + beta[channel];
}

std::vector<BatchNorm> find_batch_norms(const std::vector<const NamedTensor*>& weights) {
  constexpr std::uint64_t most_channels = 1 << 16;
  std::unordered_map<std::string_view, const NamedTensor*> vectors;
  for (const NamedTensor* named : weights) {
    const Tensor& tensor = named->tensor();
    if (tensor.shape.size() == 1 && tensor.element_count() <= most_channels && can_encode(tensor.dtype))
      vectors.emplace(named->name, named);
  }
  std::vector<BatchNorm> norms;
  for (const NamedTensor* named : weights) {
    if (!named->name.ends_with("running_var") || !vectors.contains(named->name)) continue;
    BatchNorm norm{named->name.substr(0, named->name.rfind("running_var"))};
    const auto read = [&](const char* key, float otherwise) {
      const auto found = vectors.find(norm.module + key);
      if (found == vectors.end() || found->second->shape() != named->shape())
        return std::vector<float>(named->shape()[0], otherwise);
      return floats_of(norm.tensors.emplace_back(found->second)->tensor());
    };
    norm.mean = read("running_mean", 0);
    norm.variance = read("running_var", 1);
    if (norm.tensors.size() < 2) continue;
    norm.gamma = read("weight", 1);
    norm.beta = read("bias", 0);
    norms.push_back(std::move(norm));
  }
  return norms;
}

LayerSample::LayerSample(const Layer& layer) : biases(biases_of(layer)) {
  constexpr std::size_t most_channels = 32;
  biases.resize(std::min(biases.size(), most_channels));
  for (std::size_t channel = 0; channel < biases.size(); ++channel)
    weights.push_back(rounded(*value_at(layer.weight, channel * channel_stride(layer)).number()));
}

double folding_error(const LayerSample& layer, const BatchNorm* norm, float epsilon,
                     const LayerSample& exported) {
  double error = 0;
  for (const bool is_bias : {false, true}) {
    double distance = 0;
    double size = std::numeric_limits<double>::min();
    for (std::size_t channel = 0; channel < layer.weights.size(); ++channel) {
      float value = (is_bias ? layer.biases : layer.weights)[channel];
      if (norm) {
        const float scale = norm->gamma[channel] / norm->deviation(channel, epsilon);
        value = is_bias ? norm->bias(channel, scale, value) : value * scale;
      }
      const double wanted = (is_bias ? exported.biases : exported.weights)[channel];
      distance += (wanted - value) * (wanted - value);
      size += wanted * wanted + double{value} * value;
    }
    error += std::sqrt(distance / size);
  }
  return error;
}

Layer folded(const Layer& layer, const BatchNorm& norm, float epsilon, const Layer& exported) {
  const std::uint64_t stride = channel_stride(layer);
  const std::size_t count = std::min<std::uint64_t>(stride, 64);
  const std::vector<float> exported_biases = biases_of(exported);
  const auto biases = std::make_shared<std::vector<float>>(biases_of(layer));
  std::vector<float> scales;
  const NumberReader own_reader;
  const NumberReader exported_reader;
  for (std::size_t channel = 0; channel < biases->size(); ++channel) {
    float& bias = (*biases)[channel];
    const auto own = own_reader.read<double>(layer.weight, channel * stride, count);
    const auto wanted = exported_reader.read<double>(exported.weight, channel * stride, count);
    const float root = norm.deviation(channel, epsilon);
    const std::array roots = {root, std::nextafter(root, 0.0F), std::nextafter(root, 2 * root)};
    const auto* taken = std::ranges::find_if(roots, [&](float candidate) {
      const float scale = norm.gamma[channel] / candidate;
      return norm.bias(channel, scale, bias) == exported_biases[channel] &&
             std::ranges::equal(own, wanted, [&](double a, double b) { return rounded(a * scale) == b; });
    });
    scales.push_back(norm.gamma[channel] / (taken == roots.end() ? root : *taken));
    bias = norm.bias(channel, scales.back(), bias);
  }
  const auto scale = [scales, stride](std::uint64_t first, std::span<double> values) {
    for (double& value : values) value *= scales[first++ / stride % scales.size()];
  };
  return {
      computed({layer.weight}, DType::float32, scale),
      make_tensor(DType::float32, {std::ssize(*biases)}, make_storage(as_bytes(std::span(*biases)), biases)),
      layer.channel_axis};
}

}  // namespace ckpt::onnx
