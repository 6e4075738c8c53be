// bitsandbytes: 4-bit indices into a codebook, with a scale for each run of values, and LLM.int8().

#include "ckpt/error.h"
#include "encodings/affine.h"
#include "encodings/table.h"
#include "encodings/unpack.h"
#include "model/generated.h"
#include "model/literal.h"
#include "model/storages.h"
#include "support/limits.h"

namespace ckpt::encodings {
namespace {

constexpr const char* quant_state_key = "weight.quant_state.bitsandbytes__*";

/// The shape and the block sizes lie in a small tensor of JSON text. None if it is absent or damaged.
Value quant_state_of(const Codes& codes) {
  constexpr std::uint64_t longest = 4096;
  const Tensor* state = codes.find(quant_state_key);
  if (!state || state->byte_count() > longest) return {};
  const std::string json = read_all(*values_of(*state));
  try {
    return parse_literal(json);
  } catch (const Error&) {
    return {};
  }
}

std::optional<LogicalTensor> identify_4bit(const Codes& codes) {
  const bool is_declared = codes.settings["load_in_4bit"].boolean() == true &&
                           codes.tensor.dtype == DType::uint8 && is_matrix(&codes.tensor) &&
                           codes.tensor.shape[1] == 1;
  if (codes.key != "weight" || (!codes.find(quant_state_key) && !is_declared)) return std::nullopt;
  Shape shape = {static_cast<std::int64_t>(checked_multiply(codes.tensor.byte_count(), 2))};
  if (const Value lengths = quant_state_of(codes)["shape"]; lengths.sequence()) {
    shape.clear();
    for (const Value& length : lengths.sequence()->items) shape.push_back(length.integer().value_or(0));
  }
  return LogicalTensor{"bitsandbytes", codes.find("*__fp4") ? "fp4" : "nf4", shape};
}

/// Under double quantization the scales are themselves indices into a codebook, with scales of their own.
Tensor absmax_of(const Codes& codes, const Value& state) {
  const Tensor& absmax = codes.need("weight.absmax");
  if (absmax.dtype != DType::uint8) return absmax;
  const std::optional<double> offset = state["nested_offset"].number();
  if (!offset) throw Error("its quant_state lacks the nested_offset");
  const std::vector<float> codebook = read_floats(codes.need("weight.nested_quant_map", 256), 0, 256);
  const Affine nested{mapped(absmax, [codebook](float index) { return codebook[static_cast<int>(index)]; }),
                      codes.need("weight.nested_absmax"),
                      runs_of(state["nested_blocksize"].integer().value_or(0))};
  return mapped(nested.values(), [mean = static_cast<float>(*offset)](float scale) { return scale + mean; });
}

Tensor decode_4bit(const Codes& codes, const Shape& shape) {
  const Value state = quant_state_of(codes);
  if (!state["shape"].sequence()) throw Error("its quant_state is absent or damaged");
  const Tensor levels = look_up_nibbles(
      codes.tensor, shape, read_floats(codes.need("weight.quant_map", 16), 0, 16), NibbleOrder::high_first);
  return Affine{levels, absmax_of(codes, state), runs_of(state["blocksize"].integer().value_or(0))}.values();
}

std::optional<LogicalTensor> identify_8bit(const Codes& codes) {
  if (codes.key != "weight" || codes.tensor.dtype != DType::int8 || !is_matrix(&codes.tensor) ||
      !codes.find("SCB"))
    return std::nullopt;
  return LogicalTensor{"bitsandbytes", "int8", codes.tensor.shape};
}

Tensor decode_8bit(const Codes& codes, const Shape& shape) {
  if (codes.find("weight_format") && read_floats(codes.need("weight_format", 1), 0, 1).front() != 0)
    throw Error("its weight_format says that it is tiled for one kind of GPU");
  return mapped(Affine{codes.tensor, codes.need("SCB"), runs_of(shape[1])}.values(),
                [](float value) { return value * (1.0F / 127); });
}

}  // namespace

const Encoding bitsandbytes_4bit = {
    .identify = identify_4bit,
    .decode = decode_4bit,
    .parts = "%.absmax %.quant_map %.nested_absmax %.nested_quant_map %.quant_state.bitsandbytes__*",
    .transposes_conv1d = true,
};

const Encoding bitsandbytes_8bit = {
    .identify = identify_8bit,
    .decode = decode_8bit,
    .parts = "SCB weight_format",
    .transposes_conv1d = true,
};

}  // namespace ckpt::encodings
