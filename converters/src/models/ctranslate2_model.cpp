#include "models/ctranslate2_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "ckpt/error.h"
#include "model/storages.h"
#include "model/views.h"
#include "models/tables.h"
#include "support/bytes.h"

namespace ckpt {
namespace {

/// What the row is multiplied by, so that its largest magnitude becomes 127.
float int8_scale(std::span<const float> row, const std::string& name) {
  constexpr float highest = 127;
  float largest = 0;
  for (const float value : row) {
    if (!std::isfinite(value))
      throw Error(fmt::format("its weight for {} is not finite, so it cannot be quantized", name));
    largest = std::max(largest, std::abs(value));
  }
  return largest == 0 ? 1 : std::min(highest / largest, std::numeric_limits<float>::max());
}

Tensor int8_codes(const Tensor& matrix, const std::string& name) {
  return map_rows(matrix, DType::int8, matrix.shape,
                  [name](std::span<const float> row, std::span<std::byte> codes) {
                    const float scale = int8_scale(row, name);
                    std::ranges::transform(row, codes.begin(), [&](float value) {
                      return static_cast<std::byte>(static_cast<std::int8_t>(std::nearbyint(value * scale)));
                    });
                  });
}

Tensor int8_scales(const Tensor& matrix, const std::string& name) {
  return map_rows(matrix, DType::float32, {matrix.shape[0]},
                  [name](std::span<const float> row, std::span<std::byte> result) {
                    const float scale = int8_scale(row, name);
                    std::memcpy(result.data(), &scale, sizeof scale);
                  });
}

void append_name(std::string& out, std::string_view name) {
  append(out, static_cast<std::uint16_t>(name.size() + 1));
  out.append(name).push_back('\0');
}

std::string variable_header(const std::string& name, const Tensor& tensor) {
  constexpr std::array types{DType::float32, DType::int8,    DType::int16,
                             DType::int32,   DType::float16, DType::bfloat16};
  if (tensor.byte_count() > std::numeric_limits<std::uint32_t>::max())
    throw Error(fmt::format("{} would take over 4 GiB, which CTranslate2 cannot store", name),
                Hint{"add --quantize int8"});
  std::string header;
  append_name(header, name);
  append(header, static_cast<std::uint8_t>(tensor.shape.size()));
  for (const std::int64_t extent : tensor.shape) append(header, static_cast<std::uint32_t>(extent));
  append(header, static_cast<std::uint8_t>(std::ranges::find(types, tensor.dtype) - types.begin()));
  append(header, static_cast<std::uint32_t>(tensor.byte_count()));
  return header;
}

}  // namespace

std::vector<StoragePtr> serialize(const CTranslate2Model& model, DType dtype, bool quantizes) {
  std::vector<StoragePtr> pieces(1);
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    pieces.insert(pieces.end(), {make_storage(variable_header(name, tensor)), values_of(tensor)});
  };
  std::map<ViewKey, std::string> first_names;
  std::string aliases;
  std::uint32_t alias_count = 0;

  for (const auto& [name, tensor] : model.variables) {
    const bool is_matrix =
        name.ends_with("/weight") && tensor.shape.size() == 2 && tensor.element_count() > 0;
    if (!is_matrix) {
      add(name, tensor.shape.empty() ? tensor : cast(tensor, dtype));
    } else if (const auto [first, is_new] = first_names.emplace(view_key(tensor), name); !is_new) {
      append_name(aliases, name);  // its scales follow it
      append_name(aliases, first->second);
      ++alias_count;
    } else if (quantizes) {
      add(name, int8_codes(tensor, name));
      add(name + "_scale", int8_scales(tensor, name));
    } else {
      add(name, cast(tensor, dtype));
    }
  }

  constexpr std::uint32_t binary_version = 6;
  std::string head;
  append(head, binary_version);
  append_name(head, model.spec);
  append(head, model.revision);
  append(head, static_cast<std::uint32_t>(pieces.size() / 2));
  pieces.front() = make_storage(std::move(head));

  std::string tail;
  append(tail, alias_count);
  pieces.push_back(make_storage(tail + aliases));
  return pieces;
}

}  // namespace ckpt
