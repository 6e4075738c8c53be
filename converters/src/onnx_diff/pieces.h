#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt::onnx {

/// A tensor of an export, or the part of one that was a weight of its own, with what the graph says of it.
struct Piece {
  std::string name;
  TensorRecord record;
  /// It is one of the graph's `@constants`.
  bool is_operand = false;
  /// The weights that it must be, by the modules of the nodes that use it and by the biases beside it.
  std::vector<std::string> places;
  /// Those that it may be, or else may have been computed from.
  std::vector<std::string> likely_places;
  /// The graph multiplies by it from the right, for which PyTorch's linear weights are transposed.
  bool is_right_factor = false;
  /// Of a weight that a batch norm can be folded into: its axis of output channels, and the piece of its
  /// bias.
  std::optional<std::size_t> channel_axis;
  std::optional<std::size_t> bias;

  const Tensor& tensor() const { return record.tensor; }
};

/// Of what read_onnx() returned. The stacked weights of recurrent layers are taken apart as PyTorch keeps
/// them.
std::vector<Piece> pieces_of(const Checkpoint& exported);

}  // namespace ckpt::onnx
