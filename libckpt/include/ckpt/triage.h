#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// Where one tensor has NaN, infinity, or values that are far out of range.
struct BadValues {
  std::string path;
  /// The weight's name. For optimizer state it is its parameter's, or each that it may be, or none.
  std::vector<std::string> parameters;
  /// Of optimizer state: its kind, such as `exp_avg`.
  std::string state;
  /// The parameter's, where `path` holds the state of all parameters end to end.
  Shape shape;
  std::uint64_t count = 0;
  /// How many indices of the first dimension have such a value, and the first few of them.
  std::uint64_t row_count = 0;
  std::vector<std::int64_t> rows;
  Shape first_index;
  double first_value = 0;
};

/// `exp_avg of fc.weight: 3 of 64 values, in rows 1, 5; the first is nan at [1, 0]`.
std::string describe(const BadValues& values);

}  // namespace ckpt
