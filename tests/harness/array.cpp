#include "array.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "device.h"

namespace ckpt::harness {
namespace {

/// In elements: more than a block of threads or a vector can overshoot by.
constexpr std::ptrdiff_t guard_size = 512;

std::ptrdiff_t bytes_of(DType dtype) { return dtype == DType::fp32 ? 4 : 2; }

int lowest_exponent(Format format) { return 2 - (1 << (format.exponent_bits - 1)); }

/// Subnormal numbers have that of the smallest normal one.
int exponent_of(double value, Format format) { return std::max(std::ilogb(value), lowest_exponent(format)); }

std::uint32_t encode(double value, Format format) {
  const std::uint32_t sign_bit = 1U << (format.exponent_bits + format.fraction_bits);
  if (std::isnan(value)) return 2 * sign_bit - 3;  // with a payload that no GPU gives its own NaN
  const auto steps = static_cast<std::uint32_t>(std::nearbyint(std::abs(value) / format.spacing_at(value)));
  const std::uint32_t binades = exponent_of(value, format) - lowest_exponent(format);
  return (value < 0 ? sign_bit : 0) + (binades << format.fraction_bits) + steps;
}

/// An infinity is NaN too.
double decode(std::uint32_t bits, Format format) {
  const std::uint32_t one = 1U << format.fraction_bits;
  const int exponents = 1 << format.exponent_bits;
  const int exponent = static_cast<int>(bits / one) % exponents;
  if (exponent == exponents - 1) return NAN;
  const double size = std::ldexp(bits % one + (exponent > 0 ? one : 0),
                                 std::max(exponent - 1, 0) + lowest_exponent(format) - format.fraction_bits);
  return static_cast<int>(bits / one) >= exponents ? -size : size;
}

}  // namespace

Format Format::of(DType dtype) {
  return dtype == DType::fp16 ? Format{5, 10} : dtype == DType::bf16 ? Format{8, 7} : Format{8, 23};
}

double Format::spacing_at(double value) const {
  return std::ldexp(1, exponent_of(value, *this) - fraction_bits);
}

Array::Array(const Doubles& values, DType dtype, bool on_gpu)
    : memory_(allocate((std::ssize(values) + 2 * guard_size) * bytes_of(dtype), on_gpu)),
      size_(std::ssize(values)),
      dtype_(dtype) {
  for (std::ptrdiff_t index = -guard_size; index < size_ + guard_size; ++index) {
    const std::uint32_t bits = encode(index >= 0 && index < size_ ? values[index] : NAN, Format::of(dtype));
    if (dtype == DType::fp32) {
      floats()[index] = std::bit_cast<float>(bits);
    } else {
      static_cast<std::uint16_t*>(data())[index] = static_cast<std::uint16_t>(bits);
    }
  }
}

void* Array::data() const {
  return memory_ ? static_cast<std::byte*>(memory_.get()) + guard_size * bytes_of(dtype_) : nullptr;
}

std::uint32_t Array::bits_at(std::ptrdiff_t index) const {
  return dtype_ == DType::fp32 ? std::bit_cast<std::uint32_t>(floats()[index])
                               : static_cast<const std::uint16_t*>(data())[index];
}

Doubles Array::values() const {
  Doubles all;
  for (std::ptrdiff_t index = 0; index < size_; ++index)
    all.push_back(decode(bits_at(index), Format::of(dtype_)));
  return all;
}

Reals Array::reals() const {
  const Doubles all = values();
  return {all.begin(), all.end()};
}

bool Array::has_whole_guards() const {
  const std::uint32_t guard = encode(NAN, Format::of(dtype_));
  for (std::ptrdiff_t distance = 0; distance < guard_size; ++distance)
    if (bits_at(-1 - distance) != guard || bits_at(size_ + distance) != guard) return false;
  return true;
}

}  // namespace ckpt::harness
