#include "support/big_integer.h"

#include <algorithm>
#include <ranges>

#include "ckpt/error.h"
#include "support/bytes.h"
#include "support/strings.h"

namespace ckpt {
namespace {

// Converting between bases takes quadratic time. Python stops here for the same reason.
constexpr std::size_t most_digits = 4300;

bool is_negative(std::string_view bytes) { return !bytes.empty() && (bytes.back() & 0x80) != 0; }

void negate(std::string& bytes) {
  unsigned carry = 1;
  for (char& byte : bytes) {
    carry += static_cast<unsigned char>(~byte);
    byte = static_cast<char>(carry);
    carry >>= 8;
  }
}

}  // namespace

Value integer_from_bytes(std::string bytes) {
  const char sign = is_negative(bytes) ? '\xff' : '\0';
  while (bytes.size() > 8 && bytes.back() == sign && ((bytes[bytes.size() - 2] ^ sign) & 0x80) == 0) {
    bytes.pop_back();
  }
  if (bytes.size() > 8) return String{String::Kind::big_integer, std::move(bytes)};
  bytes.resize(8, sign);
  return load<std::int64_t>(bytes.data());
}

Value integer_from_digits(std::string_view digits) {
  if (const auto small = parse_integer(digits)) return *small;
  const bool negative = digits.starts_with('-');
  digits.remove_prefix(negative ? 1 : 0);
  if (digits.empty() || digits.size() > most_digits ||
      digits.find_first_not_of("0123456789") != digits.npos) {
    throw Error("an integer is malformed");
  }
  std::string bytes(digits.size() / 2 + 2, '\0');
  for (const char digit : digits) {
    unsigned carry = digit - '0';
    for (char& byte : bytes) {
      carry += static_cast<unsigned char>(byte) * 10U;
      byte = static_cast<char>(carry);
      carry >>= 8;
    }
  }
  if (negative) negate(bytes);
  return integer_from_bytes(std::move(bytes));
}

Value integer_from_unsigned(std::uint64_t number) {
  std::string bytes;
  append(bytes, number);
  return integer_from_bytes(bytes + '\0');
}

std::string big_integer_digits(std::string bytes) {
  if (bytes.size() > most_digits / 2) return "<an integer of " + std::to_string(bytes.size()) + " bytes>";
  const bool negative = is_negative(bytes);
  if (negative) negate(bytes);
  std::string digits;
  while (!bytes.empty()) {
    constexpr int group_digits = 16;
    constexpr std::uint64_t group = 10'000'000'000'000'000;
    std::uint64_t remainder = 0;
    for (char& byte : bytes | std::views::reverse) {
      remainder = remainder * 256 + static_cast<unsigned char>(byte);
      byte = static_cast<char>(remainder / group);
      remainder %= group;
    }
    bytes.erase(bytes.find_last_not_of('\0') + 1);
    for (int place = 0; place < group_digits && (remainder > 0 || !bytes.empty()); ++place, remainder /= 10)
      digits += static_cast<char>('0' + remainder % 10);
  }
  if (negative) digits += '-';
  std::ranges::reverse(digits);
  return digits;
}

}  // namespace ckpt
