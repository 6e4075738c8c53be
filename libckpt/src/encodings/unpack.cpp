#include "encodings/unpack.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "model/generated.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/limits.h"

namespace ckpt {
namespace {

constexpr std::int64_t word_bits = 32;

class BitStreamStorage final : public ElementStorage {
 public:
  BitStreamStorage(Tensor words, std::uint64_t count, std::uint64_t bits, std::uint64_t columns)
      : ElementStorage(count, 1), words_(std::move(words)), bits_(bits), columns_(columns) {}

  void verify() const override { words_.storage->verify(); }

 private:
  /// Each row starts on a word.
  std::uint64_t first_bit_of(std::uint64_t element) const {
    return element / columns_ * words_.shape.back() * word_bits + element % columns_ * bits_;
  }

  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    if (out.empty()) return;
    const std::uint64_t first_word = first_bit_of(first) / word_bits;
    const std::uint64_t last_word = (first_bit_of(first + out.size() - 1) + bits_ - 1) / word_bits;
    // One word more, so that any number can be taken from two bytes.
    std::vector<std::uint32_t> words(last_word - first_word + 2);
    words_.read(first_word, as_writable_bytes(std::span(words).first(words.size() - 1)));
    const std::byte* bytes = as_bytes(std::span(words)).data();
    const std::uint64_t bits = bits_;
    const unsigned mask = (1U << bits) - 1;
    while (!out.empty()) {
      const std::size_t count = std::min<std::uint64_t>(out.size(), columns_ - first % columns_);
      std::uint64_t bit = first_bit_of(first) - first_word * word_bits;
      for (std::byte& number : out.first(count)) {
        number = static_cast<std::byte>(load<std::uint16_t>(bytes + bit / 8) >> (bit % 8) & mask);
        bit += bits;
      }
      first += count;
      out = out.subspan(count);
    }
  }

  Tensor words_;
  std::uint64_t bits_;
  std::uint64_t columns_;
};

}  // namespace

Tensor unpack_bits(const Tensor& words, std::int64_t bits, std::int64_t columns) {
  if (words.dtype != DType::int32 || words.shape.empty() || bits < 1 || bits > 8 || columns < 1 ||
      words.shape.back() !=
          divide_up(static_cast<std::int64_t>(checked_multiply(columns, bits)), word_bits)) {
    throw Error(fmt::format("{} of shape {} is not rows of {} numbers of {} bits", name_of(words.dtype),
                            format_shape(words.shape), columns, bits));
  }
  check_expansion(words);
  Shape shape = words.shape;
  shape.back() = columns;
  auto storage = std::make_shared<BitStreamStorage>(words, element_count(shape), bits, columns);
  return make_tensor(DType::uint8, std::move(shape), std::move(storage));
}

Tensor look_up_nibbles(const Tensor& packed, Shape shape, std::vector<float> codebook, NibbleOrder order) {
  const StoragePtr bytes = values_of(packed);
  if (bytes->size() != (element_count(shape) + 1) / 2)
    throw Error(fmt::format("{} bytes are not the 4-bit codes of {}", bytes->size(), format_shape(shape)));
  const std::uint64_t swapped = order == NibbleOrder::high_first ? 1 : 0;
  const auto fill = [bytes, swapped, codebook = std::move(codebook)](std::uint64_t first,
                                                                     std::span<float> values) {
    const Scratch scratch;
    std::uint64_t nibble = first % 2;
    const std::span<std::uint8_t> pairs = scratch.as<std::uint8_t>((nibble + values.size() + 1) / 2);
    bytes->read(first / 2, as_writable_bytes(pairs));
    for (float& value : values) {
      value = codebook[pairs[nibble / 2] >> (4 * ((nibble ^ swapped) % 2)) & 0xF];
      ++nibble;
    }
  };
  return generated(std::move(shape), {packed}, fill);
}

}  // namespace ckpt
