#pragma once

#include "pack/contents.h"

namespace ckpt::packs {

/// The values that a stream is coded against.
struct Reference {
  /// Null if there are none.
  StoragePtr values;
  Element element = Element::bytes;

  /// Fills `out` with them as elements of type `to`, from the `first` on, and with zeros past their end.
  void read(Element to, std::uint64_t first, std::span<std::byte> out) const;
};

Reference reference_in(const StoragePtr& base_file, const BaseRange& range);

/// Codes `room.size()` bytes of a stream's values from `offset` on as one chunk, and leaves them in `room`.
void encode_range(Element element, const Storage& values, const Reference& reference, std::uint64_t offset,
                  std::span<std::byte> room, std::string& out);

}  // namespace ckpt::packs
