#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layout/inventory.h"
#include "onnx_diff/pieces.h"

namespace ckpt::onnx {

/// Why a piece is taken for a weight, from the strongest reason to the weakest.
enum class Evidence : std::uint8_t { name, graph, values };

/// A weight of the model that was exported.
struct Weight {
  const NamedTensor* named;
  /// The piece that it became, and that piece with the weight's own axes.
  std::optional<std::size_t> piece;
  Tensor exported;
  Evidence evidence = Evidence::name;
  /// It belongs to a batch norm that is now a part of another weight.
  bool is_folded_away = false;

  bool is_open() const { return !piece && !is_folded_away; }
};

struct Pairing {
  std::vector<Weight> weights;
  std::vector<bool> is_piece_paired;
  std::vector<std::string> folded_norms;
};

/// Folds the batch norms of `model` that the export has folded, which changes its tensors. If `quick`, it
/// reads no values, and goes by names and the graph alone.
Pairing pair_up(const Inventory& model, const std::vector<Piece>& pieces, bool quick, Progress& progress);

}  // namespace ckpt::onnx
