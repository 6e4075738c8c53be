#include "models/fconv/memory.h"

#include <algorithm>
#include <array>
#include <utility>

#include "models/fconv/convolution.h"

namespace ckpt::train::fconv {
namespace {

/// What the backward pass needs of one part of a layer, in elements.
struct Kept {
  std::int64_t per_token = 0;
  /// Weights that are computed from the parameters.
  std::int64_t weights = 0;
};

Kept kept_by_prompt_attention(const StackOptions& stack, std::int64_t channels) {
  const std::int64_t width = stack.width;
  const std::int64_t projections = stack.prompt_attention.projects_input ? 1 : 0;
  return {channels + (2 + projections) * width, width * (channels + 3 * width * projections)};
}

Kept kept_by_self_attention(const StackOptions& stack, std::int64_t channels) {
  const AttentionOptions& attention = stack.self_attention;
  const std::int64_t width = stack.width;
  const std::int64_t groups = attention.downsamples ? attention.heads : 1;
  const std::int64_t narrow = width / groups;
  // The inputs of a projection's layers and gates, and its weights.
  Kept projection;
  if (attention.projects_input)
    projection = attention.is_gated ? Kept{width + 9 * narrow, narrow * (4 * width + 5 * narrow)}
                                    : Kept{width, narrow * width};

  // Attention itself keeps its three inputs, and its output in two orders.
  Kept kept{2 * channels + (attention.downsamples ? 6 : 5) * width,
            width * channels + 3 * groups * projection.weights};
  // The groups share the input of their queries.
  kept.per_token += groups * projection.per_token - (groups - 1) * width;
  for (std::int64_t stride = 1; stride <= groups; ++stride)
    kept.per_token += 2 * projection.per_token / stride;
  return kept;
}

struct StackBytes {
  /// From the forward pass until the backward pass.
  std::int64_t kept = 0;
  /// On top of that, while a layer is under way.
  std::int64_t passing = 0;
};

StackBytes stack_bytes(const StackOptions& stack, std::int64_t tokens, std::int64_t element_bytes) {
  StackBytes bytes{tokens * (stack.width + stack.layers.back().channels) * element_bytes};
  std::int64_t inputs = stack.layers.front().channels;
  for (const LayerOptions& layer : stack.layers) {
    const std::int64_t channels = layer.channels;
    const ConvolutionBytes convolution =
        convolution_bytes(tokens, {layer.kernel_width, inputs, 2 * channels}, element_bytes);
    std::int64_t own = convolution.kept;
    for (const Kept& part : {Kept{2 * channels + (inputs == channels ? 0 : inputs)},
                             layer.attends_to_prompt ? kept_by_prompt_attention(stack, channels) : Kept(),
                             layer.attends_to_past ? kept_by_self_attention(stack, channels) : Kept()})
      own += (tokens * part.per_token + part.weights) * element_bytes;

    bytes.kept += stack.recomputes_layers ? tokens * inputs * element_bytes : own;
    bytes.passing = std::max(bytes.passing, convolution.passing + (stack.recomputes_layers ? own : 0));
    inputs = channels;
  }
  return bytes;
}

}  // namespace

std::int64_t activation_bytes(const NetworkOptions& options, const BatchShape& shape,
                              std::int64_t element_bytes) {
  const StackOptions& stack = options.decoder;
  const std::int64_t sources = shape.rows * shape.padded.source;
  const std::int64_t targets = shape.rows * shape.padded.target;
  const StackBytes encoder = stack_bytes(options.encoder, sources, element_bytes);
  const StackBytes decoder = stack_bytes(stack, targets, element_bytes);
  // Keys and values, and their gradients.
  const std::int64_t prompts =
      4 * sources * stack.width * (stack.prompt_attention.projects_input ? std::ssize(stack.layers) : 1);
  // A frozen network keeps nothing, so only the gates and the joining layers count.
  const std::int64_t fusion = options.is_fused ? 18 * targets * stack.output_width : 0;
  return encoder.kept + decoder.kept + std::max(encoder.passing, decoder.passing) +
         (prompts + fusion) * element_bytes;
}

}  // namespace ckpt::train::fconv
