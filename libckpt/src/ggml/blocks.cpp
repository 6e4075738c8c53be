#include "ggml/blocks.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "ggml/decoders.h"
#include "ggml/encoders.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/chunks.h"

namespace ckpt::ggml {
namespace {

template <typename Block>
constexpr BlockType decodable(std::uint32_t id, std::string_view name) {
  return {id, name, Block::values, sizeof(Block), [](const std::byte* blocks, std::size_t count, float* out) {
            for (std::size_t index = 0; index < count; ++index)
              decode_block(load<Block>(blocks + index * sizeof(Block)), out + index * Block::values);
          }};
}

template <typename Block>
constexpr BlockType encodable(std::uint32_t id, std::string_view name) {
  BlockType type = decodable<Block>(id, name);
  type.encode = [](Batch batch, std::byte* out) {
    return encode_blocks(batch, reinterpret_cast<Block*>(out));
  };
  return type;
}

constexpr auto block_types = std::to_array<BlockType>({
    encodable<Q40>(2, "Q4_0"),  encodable<Q41>(3, "Q4_1"),      encodable<Q50>(6, "Q5_0"),
    encodable<Q51>(7, "Q5_1"),  encodable<Q80>(8, "Q8_0"),      {9, "Q8_1", 32, 36},
    decodable<Q2K>(10, "Q2_K"), decodable<Q3K>(11, "Q3_K"),     encodable<Q4K>(12, "Q4_K"),
    encodable<Q5K>(13, "Q5_K"), encodable<Q6K>(14, "Q6_K"),     {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66},   {17, "IQ2_XS", 256, 74},        {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},     decodable<IQ4NL>(20, "IQ4_NL"), {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},     decodable<IQ4XS>(23, "IQ4_XS"), {29, "IQ1_M", 256, 56},
    {34, "TQ1_0", 256, 54},     {35, "TQ2_0", 256, 66},         decodable<MXFP4>(39, "MXFP4"),
    {40, "NVFP4", 64, 36},      {41, "Q1_0", 128, 18},
});

/// Its elements are whole blocks of floats.
class DecodedStorage final : public ElementStorage {
 public:
  DecodedStorage(StoragePtr blocks, const BlockType& type)
      : ElementStorage(blocks->size() / type.bytes, type.values * sizeof(float)),
        blocks_(std::move(blocks)),
        type_(type) {}

  void verify() const override { blocks_->verify(); }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    const Scratch stored;
    auto* values = reinterpret_cast<float*>(out.data());
    for_each_block(0, out.size() / sizeof(float) / type_.values, block_bytes / type_.bytes,
                   [&](std::uint64_t done, std::size_t count) {
                     const std::span<std::byte> bytes = stored.bytes(count * type_.bytes);
                     blocks_->read((first + done) * type_.bytes, bytes);
                     type_.decode(bytes.data(), count, values + done * type_.values);
                   });
  }

  StoragePtr blocks_;
  const BlockType& type_;
};

Error no_decoder(std::string_view name) {
  return Error(fmt::format("ckpt cannot decode ggml's type {}", name),
               Hint{"use a file of the model in another type, such as Q8_0 or Q4_K_M"});
}

}  // namespace

const BlockType* block_type_numbered(std::uint32_t id) {
  const auto* found = std::ranges::find(block_types, id, &BlockType::id);
  return found == block_types.end() ? nullptr : found;
}

const BlockType* block_type_named(std::string_view name) {
  const auto* found = std::ranges::find(block_types, name, &BlockType::name);
  return found == block_types.end() ? nullptr : found;
}

StoragePtr decoded(StoragePtr blocks, const BlockType& type) {
  if (!type.decode) throw no_decoder(type.name);
  return std::make_shared<DecodedStorage>(std::move(blocks), type);
}

Tensor decoded(const TensorRecord& record) {
  const BlockType* type = block_type_named(record.encoding);
  if (!type) throw no_decoder(record.encoding);
  const Shape& shape = record.encoded_shape;
  if (shape.empty() || shape.back() % static_cast<std::int64_t>(type->values) != 0) {
    throw Error(fmt::format("the rows of a {} tensor of shape {} are no whole blocks; the file is damaged",
                            type->name, format_shape(shape)));
  }
  return make_tensor(DType::float32, shape, decoded(values_of(record.tensor), *type));
}

}  // namespace ckpt::ggml
