#pragma once

#include <cstdint>
#include <string_view>

namespace ckpt {

/// What one dimension of a weight counts.
enum class AxisKind : std::uint8_t {
  unknown,
  vocabulary,
  classes,
  positions,
  token_types,
  width,
  feed_forward,
  query_heads,
  kv_heads,
  /// Those of the queries, the keys and the values, end to end.
  fused_heads,
  experts,
  input_channels,
  lora_rank,
};

/// Judged by the names that the field's models give their modules.
AxisKind axis_of(std::string_view name, std::size_t dimension, std::size_t rank);

/// In a user's words, such as `the number of classes`. Empty if unknown.
std::string_view describe(AxisKind axis);

}  // namespace ckpt
