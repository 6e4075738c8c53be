#pragma once

#include <optional>
#include <vector>

#include "analysis/ledger.h"
#include "kernels/simd.h"

namespace ckpt {

struct ScanRequest {
  bool duplicates = false;
  /// Whether fp32 weights fit the 16-bit types exactly. Stops at the first value that does not.
  bool exactness = false;
  /// What a cast to this dtype would do to each weight.
  std::optional<DType> rounding;
  /// Whether the weights are all finite.
  bool finiteness = false;
};

/// What reading a weight has shown.
struct WeightFacts {
  /// An earlier weight of the same state dict with the same dtype, shape and bytes.
  std::optional<std::size_t> copy_of;
  bool fits_half = false;
  bool fits_bfloat = false;
  bool has_non_finite = false;
  simd::Rounding rounding;
};

/// The facts of each name that is a part of the model. Everything asked for is found in one pass over the
/// weights. Only non-constant matrices count as copies: equal biases or fresh layers would drift apart in
/// training.
std::vector<WeightFacts> scan_weights(const Inventory& inventory, const Ledger& ledger,
                                      const ScanRequest& request, Progress& progress);

/// The copies that the file's own checksums suggest, found without reading a tensor.
std::vector<WeightFacts> guess_copies(const Inventory& inventory, const Ledger& ledger);

}  // namespace ckpt
