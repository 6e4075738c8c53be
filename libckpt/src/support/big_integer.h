#pragma once

#include <string>
#include <string_view>

#include "ckpt/value.h"

namespace ckpt {

/// The integer of these little-endian two's-complement bytes: a plain one if it fits 64 bits.
Value integer_from_bytes(std::string bytes);
/// The integer of a decimal numeral of any length up to Python's own limit.
Value integer_from_digits(std::string_view digits);
Value integer_from_unsigned(std::uint64_t number);
/// The decimal numeral of such bytes, or a description of a huge one.
std::string big_integer_digits(std::string bytes);

}  // namespace ckpt
