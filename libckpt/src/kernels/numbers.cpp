#include "kernels/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ckpt/error.h"
#include "kernels/simd.h"
#include "support/big_integer.h"
#include "support/bytes.h"

namespace ckpt {
namespace {

float float8_value(DType dtype, int bits) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  if (dtype == DType::float8_e8m0fnu) return bits == 0xFF ? nan : std::ldexp(1.0F, bits - 127);

  const int mantissa_bits = dtype == DType::float8_e4m3fn || dtype == DType::float8_e4m3fnuz ? 3 : 2;
  const bool unsigned_zero = dtype == DType::float8_e4m3fnuz || dtype == DType::float8_e5m2fnuz;
  const int magnitude = bits & 0x7F;
  const float sign = bits == magnitude ? 1 : -1;
  if (unsigned_zero && bits == 0x80) return nan;
  if (dtype == DType::float8_e4m3fn && magnitude == 0x7F) return nan;
  if (dtype == DType::float8_e5m2 && magnitude >= 0x7C) {
    return magnitude == 0x7C ? sign * std::numeric_limits<float>::infinity() : nan;
  }
  const int bias = (1 << (6 - mantissa_bits)) - (unsigned_zero ? 0 : 1);
  const int exponent = magnitude >> mantissa_bits;
  const int mantissa = (magnitude & ((1 << mantissa_bits) - 1)) | (exponent > 0 ? 1 << mantissa_bits : 0);
  return sign * std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissa_bits);
}

const std::array<float, 256>& float8_table(DType dtype) {
  constexpr int first = static_cast<int>(DType::float8_e4m3fn);
  static const auto tables = [] {
    std::array<std::array<float, 256>, 5> all{};
    for (int kind = 0; kind < std::ssize(all); ++kind) {
      for (int bits = 0; bits < 256; ++bits)
        all[kind][bits] = float8_value(static_cast<DType>(first + kind), bits);
    }
    return all;
  }();
  return tables.at(static_cast<int>(dtype) - first);
}

template <typename Stored, typename Real>
void convert(const std::byte* from, std::span<Real> to) {
  for (std::size_t index = 0; index < to.size(); ++index) {
    to[index] = static_cast<Real>(load<Stored>(from + index * sizeof(Stored)));
  }
}

void widen(DType dtype, const std::byte* from, std::span<float> to) {
  (dtype == DType::float16 ? simd::widen_half : simd::widen_bfloat)(
      reinterpret_cast<const std::uint16_t*>(from), to.data(), to.size());
}

void widen(DType dtype, const std::byte* from, std::span<double> to) {
  const Scratch scratch;
  const auto floats = scratch.as<float>(to.size());
  widen(dtype, from, floats);
  std::ranges::copy(floats, to.begin());
}

template <typename Real>
void decode_into(DType dtype, const std::byte* from, std::span<Real> to) {
  using enum DType;
  switch (dtype) {
    case float64: return convert<double>(from, to);
    case float32: return convert<float>(from, to);
    case float16:
    case bfloat16: return widen(dtype, from, to);
    case int64: return convert<std::int64_t>(from, to);
    case int32:
    case qint32: return convert<std::int32_t>(from, to);
    case int16: return convert<std::int16_t>(from, to);
    case int8:
    case qint8: return convert<std::int8_t>(from, to);
    case uint64: return convert<std::uint64_t>(from, to);
    case uint32: return convert<std::uint32_t>(from, to);
    case uint16: return convert<std::uint16_t>(from, to);
    case uint8:
    case quint8:
    case boolean: return convert<std::uint8_t>(from, to);
    default: break;
  }
  if (!is_floating(dtype)) throw Error("cannot read " + std::string(name_of(dtype)) + " as real numbers");
  const auto& table = float8_table(dtype);
  std::transform(from, from + to.size(), to.begin(),
                 [&](std::byte bits) { return table[to_integer<int>(bits)]; });
}

}  // namespace

bool can_decode(DType dtype) {
  return is_floating(dtype) || (dtype >= DType::int64 && dtype <= DType::quint8);
}

bool can_encode(DType dtype) { return is_floating(dtype) && size_of(dtype) > 1; }

bool fits_float(DType dtype) { return dtype == DType::float32 || (can_decode(dtype) && size_of(dtype) <= 2); }

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::float16: return 65504;
    case DType::bfloat16: return 0x1.FEp127;
    case DType::float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

template <typename Real>
std::span<Real> decode(DType dtype, std::span<std::byte> bytes, const Scratch& room) {
  const std::size_t count = bytes.size() / size_of(dtype);
  if (is_floating(dtype) && size_of(dtype) == sizeof(Real))
    return {reinterpret_cast<Real*>(bytes.data()), count};
  decode_into(dtype, bytes.data(), room.as<Real>(count));
  return room.as<Real>(count);
}

template std::span<float> decode(DType, std::span<std::byte>, const Scratch&);
template std::span<double> decode(DType, std::span<std::byte>, const Scratch&);

void encode(std::span<const float> values, DType dtype, std::byte* out) {
  auto* const shorts = reinterpret_cast<std::uint16_t*>(out);
  switch (dtype) {
    case DType::float16: simd::narrow_to_half(values.data(), shorts, values.size()); break;
    case DType::bfloat16: simd::narrow_to_bfloat(values.data(), shorts, values.size()); break;
    case DType::float32: std::ranges::copy(as_bytes(values), out); break;
    default: std::ranges::copy(values, reinterpret_cast<double*>(out));
  }
}

void encode(std::span<const double> values, DType dtype, std::byte* out) {
  if (dtype == DType::float64) {
    std::ranges::copy(as_bytes(values), out);
    return;
  }
  const Scratch scratch;
  const auto floats = scratch.as<float>(values.size());
  convert<double>(as_bytes(values).data(), floats);
  encode(std::span<const float>(floats), dtype, out);
}

Value value_at(const Tensor& tensor, std::uint64_t index) {
  if (tensor.dtype == DType::int64 || tensor.dtype == DType::uint64) {
    std::uint64_t bits = 0;
    tensor.read(index, as_writable_bytes(std::span(&bits, 1)));
    return tensor.dtype == DType::int64 ? Value(static_cast<std::int64_t>(bits))
                                        : integer_from_unsigned(bits);
  }
  const double number = NumberReader().read<double>(tensor, index, 1).front();
  if (tensor.dtype == DType::boolean) return number != 0;
  return is_floating(tensor.dtype) ? Value(number) : Value(static_cast<std::int64_t>(number));
}

}  // namespace ckpt
