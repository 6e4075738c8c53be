#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "io/input_file.h"

namespace ckpt {

/// Random access to the deflate streams of one file. A stream can only be decoded from its start, so the
/// decoders of recent reads are kept, and a read continues with the nearest one behind it.
class Inflater : public std::enable_shared_from_this<Inflater> {
 public:
  explicit Inflater(InputFilePtr file);
  ~Inflater();

  /// The `size` bytes that the file's `stored_size` bytes at `offset` expand to.
  StoragePtr open(std::uint64_t offset, std::uint64_t stored_size, std::uint64_t size);

 private:
  class Decoder;
  class Stream;

  std::unique_ptr<Decoder> take(std::uint64_t stream_offset, std::uint64_t position);
  void put_back(std::unique_ptr<Decoder> decoder);

  InputFilePtr file_;
  std::mutex mutex_;
  std::list<std::unique_ptr<Decoder>> idle_;  // most recent first
};

}  // namespace ckpt
