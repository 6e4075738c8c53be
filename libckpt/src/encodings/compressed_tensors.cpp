// compressed-tensors' `weight_packed`: integers in rows of int32, or fp4 in bytes. Its formats with one code
// for each value are in scaled.cpp.

#include <algorithm>

#include "encodings/scaled.h"
#include "encodings/table.h"
#include "encodings/unpack.h"
#include "kernels/numbers.h"
#include "model/views.h"
#include "support/limits.h"

namespace ckpt::encodings {
namespace {

std::optional<LogicalTensor> identify_packed(const Codes& codes) {
  if (codes.key != "weight_packed") return std::nullopt;
  const Tensor* lengths = codes.find("weight_shape");
  if (!lengths || lengths->element_count() > max_dimensions || !can_decode(lengths->dtype)) {
    if (codes.tensor.dtype == DType::uint8)
      return LogicalTensor{"compressed-tensors", "fp4", codes.unpacked(2)};
    return LogicalTensor{"compressed-tensors", codes.dtype(), codes.tensor.shape};
  }
  Shape shape;
  for (std::uint64_t axis = 0; axis < lengths->element_count(); ++axis)
    shape.push_back(value_at(*lengths, axis).integer().value_or(0));
  return LogicalTensor{"compressed-tensors", codes.integer_type(shape), shape};
}

Tensor decode_packed_floats(const Codes& codes, const Shape& shape) {
  if (codes.find("weight_zero_point")) throw Error("it is fp4 with zero points");
  const std::vector<float> e2m1 = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  return with_scales(codes, "weight", look_up_nibbles(codes.tensor, shape, e2m1, NibbleOrder::low_first))
      .values();
}

/// Rows are padded to whole words, so one of fewer than 32 values does not show its width.
std::int64_t packed_bits(const Codes& codes, std::int64_t columns) {
  const auto is_declared = [&](std::int64_t bits) {
    const Dict* groups = codes.settings["config_groups"].dict();
    return !groups || std::ranges::any_of(groups->entries, [&](const Dict::Entry& group) {
      return group.second.at("weights/num_bits").integer() == bits;
    });
  };
  std::vector<std::int64_t> widths;
  for (std::int64_t bits = 1; bits <= 8; ++bits) {
    const std::int64_t words = divide_up(static_cast<std::int64_t>(checked_multiply(columns, bits)), 32);
    if (words == codes.tensor.shape[1] && is_declared(bits)) widths.push_back(bits);
  }
  if (widths.size() != 1) throw Error("its shape and its settings do not give one width for its codes");
  return widths.front();
}

Tensor decode_packed(const Codes& codes, const Shape& shape) {
  codes.need_method({"compressed-tensors"});
  if (codes.tensor.dtype == DType::uint8) return decode_packed_floats(codes, shape);
  codes.need("weight_shape", 2);
  if (!is_matrix(&codes.tensor) || codes.tensor.shape[0] != shape[0] || shape[1] < 1)
    throw Error("its codes do not fit its weight_shape");
  const std::int64_t bits = packed_bits(codes, shape[1]);
  Affine affine = with_scales(codes, "weight", unpack_bits(codes.tensor, bits, shape[1]));
  // Packing adds this to make a number unsigned.
  affine.zero_offset = static_cast<float>(1 << (bits - 1));
  if (codes.find("weight_zero_point")) affine.zeros = codes.need("weight_zero_point");
  if (affine.zeros && affine.zeros->dtype == DType::int32) {
    affine.zeros = transposed(unpack_bits(transposed(*affine.zeros), bits, shape[0]));
    affine.zero_offset = 0;
  }
  return affine.values();
}

}  // namespace

const Encoding compressed_tensors = {
    .identify = identify_packed,
    .decode = decode_packed,
    .parts = "weight_shape weight_scale weight_global_scale weight_zero_point weight_g_idx",
};

}  // namespace ckpt::encodings
