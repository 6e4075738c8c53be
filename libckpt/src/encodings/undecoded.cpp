// Codes that ckpt knows well enough to count and to leave alone, and has no decoder for.

#include <algorithm>

#include "encodings/table.h"
#include "support/limits.h"

namespace ckpt::encodings {
namespace {

std::optional<LogicalTensor> identify_qweight(const Codes& codes) {
  if (codes.key != "qweight") return std::nullopt;
  return LogicalTensor{"packed integers", codes.dtype(), codes.tensor.shape};
}

/// Blocks of 32 values in 16 bytes, as gpt-oss stores its experts.
std::optional<LogicalTensor> identify_mxfp4(const Codes& codes) {
  if (!codes.key.ends_with("blocks") || codes.tensor.dtype != DType::uint8 || codes.tensor.shape.size() < 3 ||
      !codes.find("*scales"))
    return std::nullopt;
  Shape shape = codes.unpacked(2);
  const std::int64_t block = shape.back();
  shape.pop_back();
  shape.back() = static_cast<std::int64_t>(checked_multiply(shape.back(), block));
  return LogicalTensor{"MXFP4", "fp4", shape};
}

std::optional<LogicalTensor> identify_mlx(const Codes& codes) {
  if (codes.key != "weight" || codes.tensor.dtype != DType::uint32 || !codes.find("scales"))
    return std::nullopt;
  const Shape shape =
      codes.unpacked(32 / std::clamp<std::int64_t>(codes.settings["bits"].integer().value_or(4), 1, 32));
  return LogicalTensor{"MLX", codes.integer_type(shape), shape};
}

}  // namespace

const Encoding unknown_qweight = {identify_qweight};
const Encoding mxfp4 = {identify_mxfp4};
const Encoding mlx = {identify_mlx};

}  // namespace ckpt::encodings
