#include <array>

#include "ckpt/tensor.h"

namespace ckpt {
namespace {

enum class Family { floating, complex, quantized, other };

struct Traits {
  std::string_view name;
  std::size_t size;
  Family family = Family::other;
};

// In the order of DType.
constexpr auto all_traits = std::to_array<Traits>({
    {"float64", 8, Family::floating},
    {"float32", 4, Family::floating},
    {"float16", 2, Family::floating},
    {"bfloat16", 2, Family::floating},
    {"float8_e4m3fn", 1, Family::floating},
    {"float8_e4m3fnuz", 1, Family::floating},
    {"float8_e5m2", 1, Family::floating},
    {"float8_e5m2fnuz", 1, Family::floating},
    {"float8_e8m0fnu", 1, Family::floating},
    {"float4_e2m1fn_x2", 1},
    {"complex128", 16, Family::complex},
    {"complex64", 8, Family::complex},
    {"complex32", 4, Family::complex},
    {"int64", 8},
    {"int32", 4},
    {"int16", 2},
    {"int8", 1},
    {"uint64", 8},
    {"uint32", 4},
    {"uint16", 2},
    {"uint8", 1},
    {"bool", 1},
    {"qint32", 4, Family::quantized},
    {"qint8", 1, Family::quantized},
    {"quint8", 1, Family::quantized},
    {"quint4x2", 1, Family::quantized},
    {"quint2x4", 1, Family::quantized},
    {"bits16", 2},
    {"bits8", 1},
    {"bits4x2", 1},
    {"bits2x4", 1},
    {"bits1x8", 1},
});
static_assert(all_traits.size() == static_cast<std::size_t>(DType::bits1x8) + 1);

const Traits& traits(DType dtype) { return all_traits[static_cast<std::size_t>(dtype)]; }

}  // namespace

std::string_view name_of(DType dtype) { return traits(dtype).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t index = 0; index < all_traits.size(); ++index) {
    if (all_traits[index].name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

std::size_t size_of(DType dtype) { return traits(dtype).size; }

bool is_floating(DType dtype) { return traits(dtype).family == Family::floating; }

bool is_complex(DType dtype) { return traits(dtype).family == Family::complex; }

bool is_quantized(DType dtype) { return traits(dtype).family == Family::quantized; }

}  // namespace ckpt
