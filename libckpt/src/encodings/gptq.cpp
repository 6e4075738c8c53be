// GPTQ: `qweight` is [inputs * bits / 32, outputs], `scales` is [groups, outputs], and `qzeros` is
// [groups, outputs * bits / 32].

#include <algorithm>

#include "encodings/affine.h"
#include "encodings/table.h"
#include "encodings/unpack.h"
#include "model/generated.h"
#include "model/views.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt::encodings {
namespace {

std::int64_t gptq_bits(const Codes& codes) {
  const Tensor* zeros = codes.find("qzeros");
  const std::int64_t bits =
      is_matrix(zeros)
          ? static_cast<std::int64_t>(checked_multiply(zeros->shape[1], 32)) / codes.tensor.shape[1]
          : codes.settings["bits"].integer().value_or(4);
  return std::max<std::int64_t>(bits, 1);
}

std::optional<LogicalTensor> identify_gptq(const Codes& codes) {
  const Tensor* scales = codes.find("scales");
  if (codes.key != "qweight" || !is_matrix(scales) || !is_matrix(&codes.tensor) ||
      codes.tensor.shape[1] != scales->shape[1])
    return std::nullopt;
  const Shape shape = {
      scales->shape[1],
      static_cast<std::int64_t>(checked_multiply(codes.tensor.shape[0], 32)) / gptq_bits(codes)};
  return LogicalTensor{"GPTQ", codes.integer_type(shape), shape};
}

/// The first version of the format stores each zero point less one. Only the settings tell the versions
/// apart.
bool stores_zeros_less_one(const Codes& codes) {
  const Value& settings = codes.settings;
  if (!settings.fields())
    throw Error("only its quantization_config tells how GPTQ's zero points are stored",
                Hint{"give the model's folder"});
  if (settings["is_marlin_format"].boolean() == true) throw Error("it is in the format marlin");
  const Value named = settings[codes.method() == "auto-round"         ? "packing_format"
                               : settings["checkpoint_format"].text() ? "checkpoint_format"
                                                                      : "format"];
  const std::string format(named.text().value_or(codes.method() == "auto-round" ? "unnamed" : "gptq"));
  if (is_one_of(format, {"gptq", "auto_round:auto_gptq"})) return true;
  if (is_one_of(format, {"gptq_v2", "auto_round", "auto_round:gptqmodel"})) return false;
  throw Error("it is in the format " + format);
}

Tensor decode_gptq(const Codes& codes, const Shape& shape) {
  codes.need_method({"gptq", "auto-round"});
  const std::int64_t bits = gptq_bits(codes);
  const Tensor& scales = codes.need("scales");
  Tensor zeros = transposed(unpack_bits(codes.need("qzeros"), bits, shape[0]));
  if (stores_zeros_less_one(codes)) {
    zeros = mapped(zeros, [levels = static_cast<float>(1 << bits)](float zero) {
      return zero + 1 == levels ? 0 : zero + 1;
    });
  }
  const std::int64_t groups = scales.shape[0];
  // The last group may be short, and single layers may have a size of their own.
  const std::int64_t declared = codes.settings["group_size"].integer().value_or(0);
  const bool is_declared = declared > 0 && divide_up(shape[1], declared) == groups;
  const bool has_order = codes.find("g_idx") != nullptr;
  if (!has_order &&
      (codes.settings["desc_act"].boolean() == true || (!is_declared && shape[1] % groups != 0)))
    throw Error("it lacks its g_idx");
  Affine affine{unpack_bits(transposed(codes.tensor), bits, shape[1]), transposed(scales),
                Tiling{shape[0], shape[1], 1, is_declared ? declared : divide_up(shape[1], groups)}, zeros};
  if (has_order) affine.groups = codes.need("g_idx");
  return affine.values();
}

}  // namespace

const Encoding gptq = {
    .identify = identify_gptq,
    .decode = decode_gptq,
    .parts = "scales qzeros g_idx",
    .transposes_conv1d = true,
};

}  // namespace ckpt::encodings
