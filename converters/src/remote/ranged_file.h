#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

#include "io/distant.h"
#include "remote/download.h"

namespace ckpt::remote {

/// A file on a server, read in ranges. Each is fetched once and kept in the session's cache. The further the
/// reads go on in order, the larger the ranges grow, and the more of them are fetched ahead, side by side.
class RangedFile final : public DistantStorage, public std::enable_shared_from_this<RangedFile> {
 public:
  /// The least that is worth a request.
  static constexpr std::uint64_t smallest_range = 64 << 10;

  /// `path` is what messages call it.
  RangedFile(SessionPtr session, std::filesystem::path path, std::string url, Version version);

  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override;

  /// Takes over its first bytes, which came from `location`. No read may have come before.
  void start_with(std::string_view head, std::string location);
  /// Starts to fetch its first bytes.
  void prefetch_head() const;

 private:
  struct Extent {
    std::uint64_t end = 0;
    /// How many of its bytes readers have taken.
    std::uint64_t used = 0;
    std::weak_ptr<CachedBlock> block;
  };
  using Extents = std::map<std::uint64_t, Extent>;
  using BlockPtr = std::shared_ptr<CachedBlock>;

  // The caller of these five holds the mutex.
  Extents::iterator extent_at(std::uint64_t offset, std::uint64_t wanted) const;
  BlockPtr block_of(Extents::iterator extent) const;
  std::uint64_t run_before(std::uint64_t offset) const;
  void read_ahead(Extents::iterator extent) const;
  void fill_later(Extents::iterator extent) const;

  /// The file's bytes from `begin` on go into `block`, unless they are there.
  void fill(CachedBlock& block, std::uint64_t begin) const;
  void fetch(CachedBlock& block, std::uint64_t begin) const;
  void check_version(const Response& response, std::optional<std::uint64_t> size) const;
  StoragePtr whole_download() const;

  SessionPtr session_;
  std::filesystem::path path_;
  std::string url_;
  std::uint64_t size_;
  mutable std::mutex mutex_;
  mutable Version version_;
  /// Where `url_` last redirected to.
  mutable std::string location_;
  mutable Extents extents_;
  mutable std::atomic<bool> ranges_are_ignored_ = false;
  mutable std::timed_mutex downloading_;
  mutable StoragePtr whole_;
};

struct Probe {
  Response response;
  /// Null unless the server has sent the file.
  StoragePtr file;
};

/// Opens a file of which nothing is known yet, by asking for its first bytes.
Probe probe(const SessionPtr& session, const std::filesystem::path& path, const std::string& url);

}  // namespace ckpt::remote
