#include "io/inflate.h"

#include <fmt/format.h>
#include <zlib.h>

#include <array>

#include "support/chunks.h"

namespace ckpt {

class Inflater::Decoder {
 public:
  Decoder(const InputFile& file, std::uint64_t offset, std::uint64_t stored_size)
      : file_(file), offset_(offset), next_input_(offset), input_end_(offset + stored_size) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { inflateEnd(&stream_); }

  std::uint64_t offset() const { return offset_; }
  std::uint64_t position() const { return position_; }

  /// `out` must be smaller than 4 GiB.
  void decode(std::span<std::byte> out) {
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) refill();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && !(status == Z_STREAM_END && stream_.avail_out == 0)) {
        throw ChecksumMismatch(file_.path(), fmt::format("the compressed data at byte {} is damaged; copy or "
                                                         "download the file again",
                                                         offset_));
      }
    }
    position_ += out.size();
  }

 private:
  void refill() {
    const std::size_t count = std::min<std::uint64_t>(input_.size(), input_end_ - next_input_);
    file_.read(next_input_, std::span(input_).first(count));
    next_input_ += count;
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(count);
  }

  const InputFile& file_;
  std::uint64_t offset_;
  std::uint64_t next_input_;
  std::uint64_t input_end_;
  std::uint64_t position_ = 0;
  z_stream stream_{};
  std::array<std::byte, 32 << 10> input_;
};

class Inflater::Stream final : public Storage {
 public:
  Stream(std::shared_ptr<Inflater> owner, std::uint64_t offset, std::uint64_t stored_size, std::uint64_t size)
      : owner_(std::move(owner)), offset_(offset), stored_size_(stored_size), size_(size) {}

  std::uint64_t size() const override { return size_; }
  std::uint64_t stored_size() const override { return stored_size_; }

  void read(std::uint64_t position, std::span<std::byte> out) const override {
    std::unique_ptr<Decoder> decoder = owner_->take(offset_, position);
    if (!decoder) decoder = std::make_unique<Decoder>(*owner_->file_, offset_, stored_size_);
    const Scratch discarded;
    for_each_block(0, position - decoder->position(), block_bytes,
                   [&](std::uint64_t, std::size_t count) { decoder->decode(discarded.bytes(count)); });
    for_each_block(0, out.size(), chunk_bytes,
                   [&](std::uint64_t done, std::size_t count) { decoder->decode(out.subspan(done, count)); });
    if (decoder->position() < size_) owner_->put_back(std::move(decoder));
  }

 private:
  std::shared_ptr<Inflater> owner_;
  std::uint64_t offset_;
  std::uint64_t stored_size_;
  std::uint64_t size_;
};

Inflater::Inflater(InputFilePtr file) : file_(std::move(file)) {}

Inflater::~Inflater() = default;

StoragePtr Inflater::open(std::uint64_t offset, std::uint64_t stored_size, std::uint64_t size) {
  constexpr std::uint64_t best_ratio = 1032;  // that deflate can reach
  if (size / best_ratio > stored_size) {
    throw Error(fmt::format("{} compressed bytes cannot hold the {} that they claim; the file is damaged",
                            stored_size, size));
  }
  return std::make_shared<Stream>(shared_from_this(), offset, stored_size, size);
}

std::unique_ptr<Inflater::Decoder> Inflater::take(std::uint64_t stream_offset, std::uint64_t position) {
  const std::lock_guard lock(mutex_);
  auto best = idle_.end();
  for (auto candidate = idle_.begin(); candidate != idle_.end(); ++candidate) {
    if ((*candidate)->offset() != stream_offset || (*candidate)->position() > position) continue;
    if (best == idle_.end() || (*candidate)->position() > (*best)->position()) best = candidate;
  }
  if (best == idle_.end()) return nullptr;
  std::unique_ptr<Decoder> decoder = std::move(*best);
  idle_.erase(best);
  return decoder;
}

void Inflater::put_back(std::unique_ptr<Decoder> decoder) {
  constexpr std::size_t most_idle = 128;  // about 9 MiB
  const std::lock_guard lock(mutex_);
  idle_.push_front(std::move(decoder));
  if (idle_.size() > most_idle) idle_.pop_back();
}

}  // namespace ckpt
