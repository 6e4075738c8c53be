#include "pickle/latin1.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "ckpt/error.h"
#include "model/storages.h"
#include "support/chunks.h"

namespace ckpt {
namespace {

using Convert = std::optional<std::string> (*)(std::string_view);

bool starts_pair(unsigned char byte) { return byte >= 0xC0; }

/// A place where converting can start, in the source and in the result.
struct Landmark {
  std::uint64_t source = 0;
  std::uint64_t result = 0;
};

class RecodedStorage final : public Storage {
 public:
  RecodedStorage(StoragePtr source, Convert convert, std::vector<Landmark> landmarks)
      : source_(std::move(source)), convert_(convert), landmarks_(std::move(landmarks)) {}

  std::uint64_t size() const override { return landmarks_.back().result; }
  std::uint64_t stored_size() const override { return source_->stored_size(); }
  void verify() const override { source_->verify(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    for_each_block(offset, out.size(), block_bytes, [&](std::uint64_t first, std::size_t count) {
      const Landmark from = *std::prev(std::ranges::upper_bound(landmarks_, first, {}, &Landmark::result));
      const Landmark to = *std::ranges::lower_bound(landmarks_, first + count, {}, &Landmark::result);
      const auto result = convert_(read_bytes(*source_, from.source, to.source - from.source));
      if (!result || result->size() != to.result - from.result)
        throw Error("it changed while it was being read");
      std::memcpy(&out[first - offset], result->data() + (first - from.result), count);
    });
  }

 private:
  StoragePtr source_;
  Convert convert_;
  std::vector<Landmark> landmarks_;  // the last is the end
};

/// Null if a part cannot be converted.
StoragePtr recoded(const StoragePtr& source, Convert convert) {
  constexpr std::uint64_t spacing = 16 << 10;
  std::vector<Landmark> landmarks(1);
  for (Landmark at; at.source < source->size(); landmarks.push_back(at)) {
    std::string part = read_bytes(*source, at.source, std::min(spacing, source->size() - at.source));
    if (part.size() == spacing && starts_pair(part.back())) part.pop_back();
    const std::optional<std::string> result = convert(part);
    if (!result) return nullptr;
    at = {at.source + part.size(), at.result + result->size()};
  }
  return std::make_shared<RecodedStorage>(source, convert, std::move(landmarks));
}

}  // namespace

// Both loops do without branches, which the bytes of floating numbers would defeat.

std::optional<std::string> bytes_from_text(std::string_view text) {
  std::string bytes(text.size(), '\0');
  std::size_t count = 0;
  unsigned lead = 0;
  unsigned faults = 0;
  for (const unsigned char byte : text) {
    const bool continues = (byte & 0xC0) == 0x80;
    const bool leads = starts_pair(byte);
    faults += static_cast<unsigned>(continues != (lead != 0)) + leads * ((byte & 0xFEU) != 0xC2);
    bytes[count] = static_cast<char>(byte | (lead & 1) << 6);
    lead = byte * leads;
    count += !leads;
  }
  if (faults > 0 || lead != 0) return std::nullopt;
  bytes.resize(count);
  return bytes;
}

std::string text_from_bytes(std::string_view bytes) {
  std::string text(2 * bytes.size(), '\0');
  std::size_t count = 0;
  for (const unsigned char byte : bytes) {
    const unsigned is_pair = byte >> 7;
    text[count] = static_cast<char>(0xC0 | byte >> 6);
    text[count + is_pair] = static_cast<char>(byte & ~(is_pair << 6));
    count += 1 + is_pair;
  }
  text.resize(count);
  return text;
}

StoragePtr bytes_from_text(const StoragePtr& text) { return recoded(text, bytes_from_text); }

StoragePtr text_from_bytes(const StoragePtr& bytes) {
  return recoded(bytes, [](std::string_view part) { return std::optional(text_from_bytes(part)); });
}

}  // namespace ckpt
