#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "ckpt/tensor.h"

namespace ckpt {

/// The dtypes that have classes of their own, such as `torch.FloatStorage` and `torch.FloatTensor`.
inline constexpr auto typed_class_stems = std::to_array<std::pair<std::string_view, DType>>({
    {"Float", DType::float32},
    {"Half", DType::float16},
    {"BFloat16", DType::bfloat16},
    {"Double", DType::float64},
    {"Long", DType::int64},
    {"Int", DType::int32},
    {"Short", DType::int16},
    {"Char", DType::int8},
    {"Byte", DType::uint8},
    {"Bool", DType::boolean},
    {"ComplexDouble", DType::complex128},
    {"ComplexFloat", DType::complex64},
    {"QInt32", DType::qint32},
    {"QInt8", DType::qint8},
    {"QUInt8", DType::quint8},
    {"QUInt4x2", DType::quint4x2},
    {"QUInt2x4", DType::quint2x4},
});

inline std::optional<std::string_view> class_stem(DType dtype) {
  for (const auto& [stem, candidate] : typed_class_stems) {
    if (candidate == dtype) return stem;
  }
  return std::nullopt;
}

/// `suffix` is `Storage` or `Tensor`.
inline std::optional<DType> dtype_of_class(std::string_view name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return std::nullopt;
  name.remove_suffix(suffix.size());
  if (name == "Untyped") return DType::uint8;
  for (const auto& [stem, dtype] : typed_class_stems) {
    if (stem == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace ckpt
