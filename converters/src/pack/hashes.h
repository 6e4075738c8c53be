#pragma once

#include <array>
#include <memory>

#include "ckpt/progress.h"
#include "ckpt/tensor.h"
#include "coder/fields.h"

struct XXH3_state_s;

namespace ckpt::packs {

using coder::Bytes;

/// XXH3 of 128 bits, in its canonical order.
using Hash = std::array<unsigned char, 16>;

std::string hexadecimal(const Hash& hash);
std::uint32_t crc_of(Bytes bytes);

/// Hashes a file from front to back.
class Hasher {
 public:
  Hasher();

  std::uint64_t position() const { return position_; }
  void add(Bytes bytes);
  /// Reads what lies between the position and `end`.
  void add_up_to(const Storage& file, std::uint64_t end, Progress& progress = Progress::unwatched());
  Hash finish() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
  std::uint64_t position_ = 0;
};

Hash hash_of(const Storage& file, Progress& progress);

/// The CRC-32 of some pieces spread over the bytes: enough to tell most files apart at once.
std::uint32_t fingerprint_of(const Storage& bytes);

}  // namespace ckpt::packs
