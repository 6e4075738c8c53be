// One code for each value: int8 or fp8, with a scale for the tensor, or for each row, group or block.

#include "encodings/scaled.h"

#include "ckpt/error.h"
#include "encodings/table.h"
#include "kernels/numbers.h"
#include "model/generated.h"
#include "support/strings.h"

namespace ckpt::encodings {
namespace {

std::optional<LogicalTensor> identify_scaled(const Codes& codes) {
  const DType dtype = codes.tensor.dtype;
  if (codes.tensor.shape.size() < 2 || can_encode(dtype) || is_complex(dtype) || dtype == DType::boolean ||
      contains(codes.key, "scale") || contains(codes.key, "zero"))
    return std::nullopt;
  const bool has_scales = codes.find("*scale*") || codes.settings.fields();
  // Integers cannot be trained, so an integer weight is quantized even where its scales are not in sight.
  const bool is_codes = is_floating(dtype)
                            ? has_scales
                            : is_one_of(codes.key, {"weight", "weight._data", "W_q"}) ||
                                  codes.key.ends_with("qdata") || (has_scales && size_of(dtype) == 1);
  if (!is_codes) return std::nullopt;
  return LogicalTensor{"scaled " + codes.dtype(), codes.dtype(), codes.tensor.shape};
}

Tensor scales_of(const Codes& codes, const std::string& key) {
  // Despite its name, `_scale_inv` multiplies too.
  const bool is_inverse = codes.find(key + "_scale_inv") != nullptr;
  if (is_inverse && codes.find(key + "_scale")) throw Error("it has two sets of scales");
  Tensor scales = codes.need(key + (is_inverse ? "_scale_inv" : "_scale"));
  // The MX formats store only exponents.
  if (scales.dtype == DType::uint8) scales.dtype = DType::float8_e8m0fnu;
  if (!is_floating(scales.dtype)) throw Error("its scales are " + std::string(name_of(scales.dtype)));
  if (!codes.find(key + "_global_scale")) return scales;
  const float divisor = read_floats(codes.need(key + "_global_scale", 1), 0, 1).front();
  return mapped(scales, [divisor](float scale) { return scale / divisor; });
}

Tensor decode_scaled(const Codes& codes, const Shape&) {
  // Beside fp8, a byte of int8 holds two fp4 values.
  if (codes.tensor.dtype == DType::int8) {
    codes.need_method({"compressed-tensors"});
  } else {
    codes.need_method({"compressed-tensors", "fp8", "fbgemm_fp8"});
    if (!is_floating(codes.tensor.dtype)) throw Error("nothing says what its codes stand for");
  }
  Affine affine = with_scales(codes, codes.key, codes.tensor);
  if (codes.find(codes.key + "_zero_point")) affine.zeros = codes.need(codes.key + "_zero_point");
  return affine.values();
}

}  // namespace

Affine with_scales(const Codes& codes, const std::string& key, const Tensor& levels) {
  if (const Dict* rotations = codes.settings["transform_config"].dict();
      rotations && !rotations->entries.empty())
    throw Error("its transform_config rotates the activations, which a plain model would not do");
  const Tensor scales = scales_of(codes, key);
  Affine affine{levels, scales, tiling_of(levels.shape, scales.shape, codes.settings)};
  if (codes.find(key + "_g_idx")) {
    const Tensor& groups = codes.need(key + "_g_idx", levels.shape.back());
    // It is all -1 until an order is chosen.
    if (read_floats(groups, 0, 1).front() != -1) affine.groups = groups;
  }
  return affine;
}

const Encoding scaled = {
    .identify = identify_scaled,
    .decode = decode_scaled,
    .parts = "%_scale %_scale_inv %_global_scale %_zero_point %_g_idx",
};

}  // namespace ckpt::encodings
