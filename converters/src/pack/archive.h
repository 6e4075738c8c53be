#pragma once

#include <atomic>

#include "pack/index.h"
#include "pack/references.h"

namespace ckpt::packs {

/// Random access to the streams of a pack. Any thread may read, and whatever is read has been checked.
///
/// Damage throws ChecksumMismatch or Truncated, and a base that is not the pack's throws a plain Error.
class Archive : public std::enable_shared_from_this<Archive> {
 public:
  /// `bases` has the files of the index's base, in its order.
  Archive(InputFilePtr file, Index index, std::vector<InputFilePtr> bases);

  const InputFile& file() const { return *file_; }
  const Index& index() const { return index_; }
  const Contents& contents() const { return index_.contents; }
  const std::vector<InputFilePtr>& bases() const { return bases_; }

  void read(std::size_t stream, std::uint64_t offset, std::span<std::byte> out) const;
  /// Decodes the chunks of this range that have not been decoded yet.
  void verify(std::size_t stream, std::uint64_t offset, std::uint64_t size) const;

  /// Names a sound copy of an entry's bytes, so that later streams need not decode a chain to refer to them.
  /// No thread may be reading meanwhile.
  void know(const Entry& entry, const StoragePtr& bytes);

 private:
  void decode(std::size_t stream, std::uint64_t chunk, std::span<std::byte> out) const;
  Bytes read_stored(std::uint64_t number) const;
  Reference reference_of(const Stream& stream) const;

  InputFilePtr file_;
  Index index_;
  std::vector<InputFilePtr> bases_;
  std::uint64_t serial_number_;
  std::vector<std::uint64_t> first_chunks_;  // of each stream
  std::vector<StoragePtr> known_;            // of each stream
  std::vector<std::uint64_t> offsets_;       // of each chunk
  mutable std::vector<std::atomic<bool>> is_sound_;
};

using ArchivePtr = std::shared_ptr<Archive>;

}  // namespace ckpt::packs
