#include "encodings/table.h"

#include <algorithm>
#include <array>

#include "model/views.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The more particular come first.
constexpr std::array encoding_table = {
    &encodings::bitsandbytes_4bit,
    &encodings::bitsandbytes_8bit,
    &encodings::gptq,
    &encodings::awq,
    &encodings::unknown_qweight,
    &encodings::compressed_tensors,
    &encodings::mxfp4,
    &encodings::mlx,
    &encodings::scaled,
};

std::vector<Value> parts_of(const Codes& codes, const Encoding& encoding) {
  const std::string globs = replace_all(encoding.parts, "%", codes.key);
  std::vector<Value> parts;
  for (const std::string_view glob : split(globs, " ")) {
    for (const auto& [key, value] : *codes.module) {
      if (matches_glob(std::string(glob), key)) parts.push_back(value);
    }
  }
  return parts;
}

}  // namespace

std::string decoded_name(std::string_view name) {
  const std::size_t key = name.rfind('.') + 1;
  if (!is_one_of(name.substr(key), {"qweight", "weight_packed"})) return std::string(name);
  return std::string(name.substr(0, key)) + "weight";
}

std::optional<LogicalTensor> identify(const Codes& codes, bool is_conv1d) {
  for (const Encoding* encoding : encoding_table) {
    std::optional<LogicalTensor> logical = encoding->identify(codes);
    if (!logical) continue;
    if (!encoding->decode) return logical;
    const bool is_turned = is_conv1d && encoding->transposes_conv1d && logical->shape.size() == 2;
    logical->parts = parts_of(codes, *encoding);
    logical->decode = [codes, encoding, is_turned, shape = logical->shape] {
      const Tensor values = encoding->decode(codes, shape);
      return is_turned ? transposed(values) : values;
    };
    if (is_turned) std::ranges::reverse(logical->shape);
    return logical;
  }
  return std::nullopt;
}

}  // namespace ckpt
