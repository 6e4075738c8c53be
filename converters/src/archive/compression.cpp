#include "archive/compression.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <exception>

#include "archive/libarchive.h"
#include "ckpt/input_progress.h"
#include "scratch/spool.h"
#include "support/bytes.h"
#include "support/strings.h"

namespace ckpt::compression {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t step_bytes = 256 << 10;

bool is_gzip(std::string_view head) { return head.starts_with("\x1f\x8b\x08"); }
bool is_bzip2(std::string_view head) {
  return head.starts_with("BZh") && head.size() > 3 && head[3] >= '1' && head[3] <= '9';
}
bool is_xz(std::string_view head) { return head.starts_with("\xfd\x37zXZ\0"sv); }
/// xz's forerunner has no signature, but this is how Python, and so joblib, starts it.
bool is_lzma(std::string_view head) {
  return head.starts_with("\x5d\0\0"sv) &&
         head.substr(std::min<std::size_t>(5, head.size())).starts_with(std::string(8, '\xff'));
}
/// pzstd starts with a frame that decoders skip.
bool is_zstd(std::string_view head) {
  return head.starts_with("\x28\xb5\x2f\xfd") || head.starts_with("\x50\x2a\x4d\x18");
}

/// Hands a file to a decoder, a block at a time.
class Feed {
 public:
  explicit Feed(const Storage& file) : file_(file) {
    InputProgress::current().begin("decompressing", file.size());
  }

  /// Empty at the end.
  std::span<char> next() {
    block_.resize(std::min<std::uint64_t>(step_bytes, file_.size() - position_));
    file_.read(position_, writable_bytes(block_));
    position_ += block_.size();
    InputProgress::current().advance(block_.size());
    return block_;
  }

  /// A decoder that fails after it has asked for more than there is has met a cut, and any other damage.
  [[noreturn]] void refuse(const char* detail) const {
    if (detail && contains(detail, "too much memory"))
      throw Error("its window is larger than the limit of 128 MiB",
                  Hint{"decompress it first, with `zstd -d --long=31`"});
    const Hint hint{"copy or download it again"};
    if (block_.empty())
      throw Truncated(fmt::format("truncated: its compressed data breaks off after {} bytes", position_),
                      hint);
    throw ChecksumMismatch(
        fmt::format("its compressed data is damaged ({})", detail ? detail : "no cause given"), hint);
  }

 private:
  const Storage& file_;
  std::uint64_t position_ = 0;
  std::string block_;
};

/// With zlib, because libarchive does not check gzip's CRC.
void gunzip(Feed& feed, Spool& spool) {
  constexpr int gzip_header = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + gzip_header) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::string plain(step_bytes, '\0');
  for (int status = Z_OK;;) {
    if (stream.avail_in == 0) {
      const std::span<char> block = feed.next();
      if (block.empty() && status == Z_STREAM_END) return;
      stream.next_in = reinterpret_cast<Bytef*>(block.data());
      stream.avail_in = static_cast<uInt>(block.size());
    }
    if (status == Z_STREAM_END) {
      // Zeros may pad a member, and another may follow it.
      for (; stream.avail_in > 0 && *stream.next_in == 0; --stream.avail_in) ++stream.next_in;
      if (stream.avail_in == 0) continue;
      inflateReset(&stream);
    }
    stream.next_out = reinterpret_cast<Bytef*>(plain.data());
    stream.avail_out = static_cast<uInt>(plain.size());
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) feed.refuse(stream.msg);
    spool.append(std::string_view(plain).substr(0, plain.size() - stream.avail_out));
  }
}

/// No exception may cross libarchive, so one from the feed waits here.
struct GuardedFeed {
  Feed& feed;
  std::exception_ptr failure;

  static la_ssize_t next(archive*, void* self, const void** bytes) {
    auto& guarded = *static_cast<GuardedFeed*>(self);
    try {
      const std::span<char> block = guarded.feed.next();
      *bytes = block.data();
      return std::ssize(block);
    } catch (...) {
      guarded.failure = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }
};

void decode(Feed& feed, Spool& spool, int (*support_filter)(archive*)) {
  GuardedFeed guarded{feed};
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  if (!reader) throw std::bad_alloc();
  // It warns where it would run another program.
  if (support_filter(reader.get()) != ARCHIVE_OK)
    throw Error("this libarchive was built without its compression", Hint{"decompress it first"});
  archive_read_support_format_raw(reader.get());
  const auto check = [&](la_ssize_t status) {
    if (guarded.failure) std::rethrow_exception(guarded.failure);
    if (status < 0) feed.refuse(archive_error_string(reader.get()));
    return status;
  };
  archive_entry* entry = nullptr;
  check(archive_read_open(reader.get(), &guarded, nullptr, GuardedFeed::next, nullptr));
  check(archive_read_next_header(reader.get(), &entry));
  std::string plain(step_bytes, '\0');
  while (const la_ssize_t count = check(archive_read_data(reader.get(), plain.data(), plain.size()))) {
    spool.append(std::string_view(plain).substr(0, count));
    InputProgress::current().advance(0);
  }
}

}  // namespace

bool is_compressed(std::string_view head) {
  return is_gzip(head) || is_bzip2(head) || is_xz(head) || is_lzma(head) || is_zstd(head);
}

std::uint64_t expansion_limit(std::uint64_t size) {
  constexpr std::uint64_t always_allowed = 256 << 20;
  constexpr std::uint64_t largest_ratio = 200;
  const std::uint64_t room = scratch_limit();
  if (chosen_scratch_limit() || size > room / largest_ratio) return room;
  return std::min(room, std::max(always_allowed, size * largest_ratio));
}

StoragePtr decompress(const Storage& file, std::string_view head) {
  const auto spool = std::make_shared<Spool>(expansion_limit(file.size()));
  Feed feed(file);
  if (is_gzip(head)) {
    gunzip(feed, *spool);
  } else {
    decode(feed, *spool,
           is_bzip2(head)  ? archive_read_support_filter_bzip2
           : is_xz(head)   ? archive_read_support_filter_xz
           : is_lzma(head) ? archive_read_support_filter_lzma
                           : archive_read_support_filter_zstd);
  }
  return spool;
}

}  // namespace ckpt::compression
