#include "pickles/zlib_stream.h"

#include <zlib.h>

#include <array>
#include <list>
#include <mutex>

#include "io/foreign_files.h"
#include "support/bytes.h"
#include "support/chunks.h"
#include "support/limits.h"

namespace ckpt {
namespace {

/// A place in a stream, from which it can go on expanding. It takes about 40 KiB.
class ZlibReader {
 public:
  ZlibReader() {
    if (inflateInit(&stream_) != Z_OK) throw std::bad_alloc();
  }
  ZlibReader(const ZlibReader& other) {
    if (inflateCopy(&stream_, const_cast<z_stream*>(&other.stream_)) != Z_OK) throw std::bad_alloc();
  }
  ZlibReader& operator=(const ZlibReader&) = delete;
  ~ZlibReader() { inflateEnd(&stream_); }

  std::uint64_t position() const { return stream_.total_out; }
  std::uint64_t consumed() const { return stream_.total_in; }

  /// Fills `out`, of less than 4 GiB, unless the stream or its source ends first. Returns zlib's status.
  int expand(const Storage& source, std::span<std::byte> out) {
    std::array<std::byte, 32 << 10> input;
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    int status = Z_OK;
    while (status == Z_OK && stream_.avail_out > 0) {
      const std::size_t count = std::min<std::uint64_t>(input.size(), source.size() - consumed());
      source.read(consumed(), std::span(input).first(count));
      stream_.next_in = reinterpret_cast<Bytef*>(input.data());
      stream_.avail_in = static_cast<uInt>(count);
      status = inflate(&stream_, Z_NO_FLUSH);
    }
    stream_.next_in = nullptr;
    return status;
  }

 private:
  z_stream stream_{};
};

class ZlibStream final : public Storage {
 public:
  explicit ZlibStream(InputFilePtr file) : file_(std::move(file)) {
    const Scratch discarded;
    ZlibReader reader;
    int status = Z_OK;
    while (status == Z_OK) {
      if (reader.position() == landmarks_.size() * spacing_) add_landmark(reader);
      status = reader.expand(*file_, discarded.bytes(block_bytes));
      size_ = reader.position();
      if (size_ > max_inflated_pickle_bytes && size_ / max_pickle_inflation > file_->size())
        throw Error("it is compressed more than 32 times, and expands past the limit of 200 MB for that");
    }
    const Hint again{"copy or download it again"};
    if (status == Z_BUF_ERROR) throw Truncated(file_->path(), "truncated inside its compressed data", again);
    if (status != Z_STREAM_END || reader.consumed() != file_->size())
      throw ChecksumMismatch(file_->path(), "its compressed data is damaged", again);
  }

  std::uint64_t size() const override { return size_; }
  std::uint64_t stored_size() const override { return file_->size(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (out.empty()) return;
    std::unique_ptr<ZlibReader> reader = reader_before(offset);
    const Scratch discarded;
    for_each_block(0, offset - reader->position(), block_bytes,
                   [&](std::uint64_t, std::size_t count) { reader->expand(*file_, discarded.bytes(count)); });
    for_each_block(0, out.size(), chunk_bytes, [&](std::uint64_t done, std::size_t count) {
      reader->expand(*file_, out.subspan(done, count));
    });
    if (reader->position() != offset + out.size())
      throw Error(file_->path(), "it changed while it was being read");
    constexpr std::size_t most_idle = 64;
    const std::lock_guard lock(mutex_);
    idle_.push_front(std::move(reader));
    if (idle_.size() > most_idle) idle_.pop_back();
  }

 private:
  /// Every other one goes when there are too many, so that their memory does not grow with the file.
  void add_landmark(const ZlibReader& reader) {
    constexpr std::size_t most = 512;
    landmarks_.push_back(std::make_unique<ZlibReader>(reader));
    if (landmarks_.size() < most) return;
    for (std::size_t kept = 1; kept < most / 2; ++kept) landmarks_[kept] = std::move(landmarks_[2 * kept]);
    landmarks_.resize(most / 2);
    spacing_ *= 2;
  }

  /// The nearest of those that recent reads have left, and of the landmarks.
  std::unique_ptr<ZlibReader> reader_before(std::uint64_t offset) const {
    const ZlibReader& landmark =
        *landmarks_[std::min<std::uint64_t>(offset / spacing_, landmarks_.size() - 1)];
    const std::lock_guard lock(mutex_);
    const auto nearest = std::ranges::min_element(idle_, {}, [&](const auto& reader) {
      return reader->position() <= offset ? offset - reader->position() : max_size;
    });
    if (nearest == idle_.end() || (*nearest)->position() > offset ||
        (*nearest)->position() < landmark.position())
      return std::make_unique<ZlibReader>(landmark);
    std::unique_ptr<ZlibReader> reader = std::move(*nearest);
    idle_.erase(nearest);
    return reader;
  }

  InputFilePtr file_;
  std::uint64_t size_ = 0;
  std::uint64_t spacing_ = 2 * block_bytes;
  std::vector<std::unique_ptr<ZlibReader>> landmarks_;
  mutable std::mutex mutex_;
  mutable std::list<std::unique_ptr<ZlibReader>> idle_;  // most recent first
};

}  // namespace

std::string zlib_head(std::string_view head) {
  if (!head.starts_with('\x78')) return "";
  std::string expanded(head_bytes, '\0');
  ZlibReader reader;
  reader.expand(*make_storage(std::string(head)), writable_bytes(expanded));
  expanded.resize(reader.position());
  return expanded;
}

StoragePtr open_zlib_stream(const InputFilePtr& file) { return std::make_shared<ZlibStream>(file); }

}  // namespace ckpt
