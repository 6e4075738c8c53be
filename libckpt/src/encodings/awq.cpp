// AWQ's GEMM format: `qweight` is [inputs, outputs / 8], `scales` is [groups, outputs], and `qzeros` is
// [groups, outputs / 8].

#include <algorithm>

#include "ckpt/error.h"
#include "encodings/affine.h"
#include "encodings/table.h"
#include "model/generated.h"
#include "model/views.h"
#include "support/strings.h"

namespace ckpt::encodings {
namespace {

std::optional<LogicalTensor> identify_awq(const Codes& codes) {
  const Tensor* scales = codes.find("scales");
  if (codes.key != "qweight" || !is_matrix(scales) || !is_matrix(&codes.tensor)) return std::nullopt;
  const Shape shape = {scales->shape[1], codes.tensor.shape[0]};
  return LogicalTensor{"AWQ", codes.integer_type(shape), shape};
}

/// From [rows, outputs / 8] to [outputs, rows]. A word holds its outputs in the order 0 2 4 6 1 3 5 7.
Tensor unpack_awq(const Tensor& packed, std::int64_t outputs) {
  if (packed.dtype != DType::int32 || !is_matrix(&packed) || outputs % 8 != 0 ||
      packed.shape[1] != outputs / 8)
    throw Error("its words do not hold eight outputs each");
  const Tensor words = transposed(packed);
  const std::uint64_t rows = packed.shape[0];
  const auto fill = [words, rows](std::uint64_t first, std::span<float> values) {
    const std::uint64_t begin = first / rows / 8;
    const std::uint64_t end = (first + values.size() - 1) / rows / 8 + 1;
    std::vector<std::uint32_t> lines((end - begin) * rows);
    words.read(begin * rows, as_writable_bytes(std::span(lines)));
    for (std::uint64_t output = first / rows, row = first % rows; !values.empty(); ++output, row = 0) {
      const std::size_t count = std::min<std::uint64_t>(values.size(), rows - row);
      const std::uint32_t* line = &lines[(output / 8 - begin) * rows + row];
      const auto shift = static_cast<unsigned>(output % 2 * 16 + output % 8 / 2 * 4);
      for (std::size_t at = 0; at < count; ++at) values[at] = static_cast<float>(line[at] >> shift & 0xF);
      values = values.subspan(count);
    }
  };
  return generated({outputs, packed.shape[0]}, {packed}, fill);
}

Tensor decode_awq(const Codes& codes, const Shape& shape) {
  codes.need_method({"awq", "auto-round"});
  for (const char* key : {"version", "format"}) {
    const std::string format = lower_case(codes.settings[key].text().value_or("gemm"));
    if (format != "gemm") throw Error("it is in the format " + format);
  }
  if (codes.settings["backend"].text() == "llm-awq") throw Error("it is in the format of llm-awq");
  const Tensor scales = transposed(codes.need("scales"));
  return Affine{unpack_awq(codes.tensor, shape[0]), scales, tiling_of(shape, scales.shape, {}),
                unpack_awq(codes.need("qzeros"), shape[0])}
      .values();
}

}  // namespace

const Encoding awq = {
    .identify = identify_awq,
    .decode = decode_awq,
    .parts = "scales qzeros",
    .transposes_conv1d = true,
};

}  // namespace ckpt::encodings
