#include "pickle/latin1.h"

#include <algorithm>
#include <cstring>
#include <mutex>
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
  RecodedStorage(StoragePtr source, Convert convert, std::optional<std::uint64_t> size = std::nullopt)
      : source_(std::move(source)), convert_(convert), size_(size) {}

  StoragePtr with_size(std::uint64_t size) const {
    // Each byte is one or two of the text.
    if (size > source_->size() || size < source_->size() / 2) refuse_size();
    const std::lock_guard lock(mutex_);
    StoragePtr twin = sized_.lock();  // arrays on the same bytes stay tied
    if (!twin || twin->size() != size)
      sized_ = twin = std::make_shared<RecodedStorage>(source_, convert_, size);
    return twin;
  }

  std::uint64_t size() const override { return size_ ? *size_ : landmarks().back().result; }
  std::uint64_t stored_size() const override { return source_->stored_size(); }
  void verify() const override { source_->verify(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    const std::vector<Landmark>& marks = landmarks();
    for_each_block(offset, out.size(), block_bytes, [&](std::uint64_t first, std::size_t count) {
      const Landmark from = *std::prev(std::ranges::upper_bound(marks, first, {}, &Landmark::result));
      const Landmark to = *std::ranges::lower_bound(marks, first + count, {}, &Landmark::result);
      const auto result = convert_(read_bytes(*source_, from.source, to.source - from.source));
      if (!result || result->size() != to.result - from.result)
        throw Error("it changed while it was being read");
      std::memcpy(&out[first - offset], result->data() + (first - from.result), count);
    });
  }

 private:
  [[noreturn]] static void refuse_size() {
    throw Error("a NumPy array has other bytes than its shape needs; the file is damaged");
  }

  /// The last is the end. Finding them reads the source once.
  const std::vector<Landmark>& landmarks() const {
    constexpr std::uint64_t spacing = 16 << 10;
    const std::lock_guard lock(mutex_);
    if (!landmarks_.empty()) return landmarks_;
    std::vector<Landmark> found(1);
    for (Landmark at; at.source < source_->size(); found.push_back(at)) {
      std::string part = read_bytes(*source_, at.source, std::min(spacing, source_->size() - at.source));
      if (part.size() == spacing && starts_pair(part.back())) part.pop_back();
      const std::optional<std::string> result = convert_(part);
      if (!result) throw Error("a string of bytes has a character that is no byte; the file is damaged");
      at = {at.source + part.size(), at.result + result->size()};
    }
    if (size_ && found.back().result != *size_) refuse_size();
    return landmarks_ = std::move(found);
  }

  StoragePtr source_;
  Convert convert_;
  std::optional<std::uint64_t> size_;
  mutable std::mutex mutex_;
  mutable std::vector<Landmark> landmarks_;
  mutable std::weak_ptr<const Storage> sized_;
};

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

StoragePtr bytes_from_text(const StoragePtr& text) {
  return std::make_shared<RecodedStorage>(text, static_cast<Convert>(bytes_from_text));
}

StoragePtr text_from_bytes(const StoragePtr& bytes) {
  return std::make_shared<RecodedStorage>(
      bytes, [](std::string_view part) { return std::optional(text_from_bytes(part)); });
}

StoragePtr with_known_size(const StoragePtr& bytes, std::uint64_t size) {
  const auto* recoded = dynamic_cast<const RecodedStorage*>(bytes.get());
  return recoded ? recoded->with_size(size) : bytes;
}

}  // namespace ckpt
