#pragma once
// How a GGUF file numbers the types of its plain tensors and of its keys' values.

#include <algorithm>
#include <array>
#include <limits>

#include "ckpt/value.h"

namespace ckpt::gguf {

struct PlainType {
  std::uint32_t id;
  DType dtype;
};

inline constexpr auto plain_types = std::to_array<PlainType>({
    {0, DType::float32},
    {1, DType::float16},
    {24, DType::int8},
    {25, DType::int16},
    {26, DType::int32},
    {27, DType::int64},
    {28, DType::float64},
    {30, DType::bfloat16},
});

enum class ValueType : std::uint32_t {
  uint8,
  int8,
  uint16,
  int16,
  uint32,
  int32,
  float32,
  boolean,
  string,
  array,
  uint64,
  int64,
  float64,
};

/// llama.cpp insists on each key's type, which a Value does not keep. This metadata entry has the number of
/// the type for those keys where it is not the usual one.
inline constexpr std::string_view unusual_types_key = "ckpt.value_types";

/// Of the value, or of its items if it is a list.
inline ValueType usual_type(const Value& value) {
  const Sequence* list = value.sequence();
  const Value item = !list ? value : list->items.empty() ? Value("") : list->items.front();
  if (item.boolean()) return ValueType::boolean;
  if (item.integer()) return list || *item.integer() < 0 ? ValueType::int32 : ValueType::uint32;
  if (item.number()) return ValueType::float32;
  return item.sequence() ? ValueType::array : ValueType::string;
}

}  // namespace ckpt::gguf
