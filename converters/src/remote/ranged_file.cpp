#include "remote/ranged_file.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "model/storages.h"
#include "remote/background.h"
#include "remote/replies.h"

namespace ckpt::remote {
namespace {

constexpr std::uint64_t largest_range = 8 << 20;
/// Metadata is seldom longer, so reading it fetches nothing ahead.
constexpr std::uint64_t shortest_stream = 2 << 20;
constexpr std::uint64_t furthest_ahead = 10 * largest_range;

/// The server answers a request for a range with the whole file.
struct RangesIgnored {};

[[noreturn]] void refuse_change() {
  throw Error("it changed on the server while it was being read",
              Hint{"wait for its writer to finish and try again"});
}

[[noreturn]] void refuse_other_range() {
  throw Error("the server sends other bytes than it is asked for",
              Hint{"download the file, and open the copy"});
}

std::unique_lock<std::timed_mutex> wait_for(std::timed_mutex& mutex, Session& session) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (lock) return lock;
  for (const auto poll = session.poller(); !lock.try_lock_for(std::chrono::milliseconds(50));) poll();
  return lock;
}

/// Any error from `work` but Cancelled is the end of the session.
template <typename Work>
auto vital(Session& session, const std::filesystem::path& path, const Work& work) {
  try {
    return blaming(path, work);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    session.fail(std::current_exception());
    throw;
  }
}

}  // namespace

RangedFile::RangedFile(SessionPtr session, std::filesystem::path path, std::string url, Version version)
    : session_(std::move(session)),
      path_(std::move(path)),
      url_(std::move(url)),
      size_(version.size),
      version_(std::move(version)),
      location_(url_) {}

void RangedFile::start_with(std::string_view head, std::string location) {
  location_ = std::move(location);
  block_of(extents_.emplace(0, Extent{head.size()}).first)->append(head);
}

void RangedFile::prefetch_head() const {
  const std::lock_guard lock(mutex_);
  if (size_ > 0) fill_later(extent_at(0, 1));
}

void RangedFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  blaming(path_, [&] { session_->check(); });
  vital(*session_, path_, [&] {
    while (!out.empty()) {
      if (ranges_are_ignored_) return whole_download()->read(offset, out);
      std::unique_lock lock(mutex_);
      const auto extent = extent_at(offset, std::max<std::uint64_t>(out.size(), 2 * run_before(offset)));
      const std::uint64_t begin = extent->first;
      const std::size_t count = std::min<std::uint64_t>(out.size(), extent->second.end - offset);
      const BlockPtr block = block_of(extent);
      if (std::exchange(extent->second.used, extent->second.used + count) == 0) read_ahead(extent);
      lock.unlock();
      fill(*block, begin);
      if (ranges_are_ignored_) continue;
      block->read(offset - begin, out.first(count));
      offset += count;
      out = out.subspan(count);
    }
  });
}

RangedFile::Extents::iterator RangedFile::extent_at(std::uint64_t offset, std::uint64_t wanted) const {
  const auto next = extents_.upper_bound(offset);
  const std::uint64_t previous_end = next == extents_.begin() ? 0 : std::prev(next)->second.end;
  if (offset < previous_end) return std::prev(next);
  const std::uint64_t last = offset + std::min(wanted, largest_range) - 1;
  const std::uint64_t end =
      std::min((last / smallest_range + 1) * smallest_range, next == extents_.end() ? size_ : next->first);
  return extents_.emplace_hint(next, std::max(previous_end, offset / smallest_range * smallest_range),
                               Extent{end});
}

RangedFile::BlockPtr RangedFile::block_of(Extents::iterator extent) const {
  BlockPtr block = extent->second.block.lock();
  if (block) return block;
  block = session_->cache.add(extent->second.end - extent->first);
  extent->second = {extent->second.end, 0, block};
  return block;
}

/// How much has been read of the unbroken stretch that ends at `offset`. 0 inside an extent.
std::uint64_t RangedFile::run_before(std::uint64_t offset) const {
  std::uint64_t run = 0;
  for (auto next = extents_.lower_bound(offset); next != extents_.begin() && run < furthest_ahead;) {
    const auto& [begin, extent] = *--next;
    if (extent.end > offset || extent.end + smallest_range < offset) break;
    run += std::min(extent.used, extent.end - begin);
    offset = begin;
  }
  return run;
}

void RangedFile::read_ahead(Extents::iterator extent) const {
  const std::uint64_t run = run_before(extent->first);
  if (run < shortest_stream) return;
  // With little room, blocks that were fetched too early would be gone before their turn.
  const std::uint64_t reach = std::min({run, furthest_ahead, scratch_limit() / 8});
  const std::uint64_t horizon = std::min(size_, extent->second.end + reach);
  while (extent->second.end < horizon) {
    extent = extent_at(extent->second.end, std::max(reach / 8, 16 * smallest_range));
    if (extent->second.block.expired()) fill_later(extent);
  }
}

void RangedFile::fill_later(Extents::iterator extent) const {
  in_background([file = weak_from_this(), block = std::weak_ptr(block_of(extent)), begin = extent->first] {
    const auto self = file.lock();
    const BlockPtr kept = block.lock();
    try {
      if (self && kept) vital(*self->session_, self->path_, [&] { self->fill(*kept, begin); });
    } catch (...) {  // NOLINT(bugprone-empty-catch): whoever needs the block meets the failure
    }
  });
}

void RangedFile::fill(CachedBlock& block, std::uint64_t begin) const {
  const auto lock = wait_for(block.filling, *session_);
  try {
    while (block.filled() < block.size() && !ranges_are_ignored_) fetch(block, begin);
  } catch (const RangesIgnored&) {
    ranges_are_ignored_ = true;
  }
}

/// Adds at least a byte to the block: a server may send less than it is asked for.
void RangedFile::fetch(CachedBlock& block, std::uint64_t begin) const {
  const std::uint64_t before = block.filled();
  Request request{.range = ByteRange{begin + before, begin + block.size()}};
  std::uint64_t promised_end = 0;
  const auto check = [&](const Response& response) {
    if (response.status == 200) {
      check_version(response, parse_size(response.header("content-length")));
      if (request.range->begin > 0 || request.range->end < size_) throw RangesIgnored();
      promised_end = size_;
      return;
    }
    const std::optional<ContentRange> sent = parse_content_range(response.header("content-range"));
    if (sent) check_version(response, sent->size);
    if (!sent || sent->begin != request.range->begin || sent->end > request.range->end) refuse_other_range();
    promised_end = sent->end;
  };
  const auto keep = [&](std::string_view bytes) {
    if (bytes.size() > promised_end - request.range->begin) refuse_other_range();
    block.append(bytes);
    request.range->begin += bytes.size();
  };
  std::unique_lock lock(mutex_);
  request.url = location_;
  lock.unlock();
  Response response = session_->send(request, {check, keep});
  if (response.status / 100 == 4 && request.url != url_) {
    // A signed location expires.
    request.url = url_;
    response = session_->send(request, {check, keep});
  }
  if (response.status == 416) refuse_change();
  if (!response.is_success()) session_->refuse(response);
  if (block.filled() == before) refuse_other_range();
  lock.lock();
  location_ = response.url;
}

void RangedFile::check_version(const Response& response, std::optional<std::uint64_t> size) const {
  const std::string etag = bare_etag(response.header("etag"));
  const std::lock_guard lock(mutex_);
  if (version_.is_pinned && version_.etag.empty()) version_.etag = etag;
  const bool is_same = version_.is_pinned       ? etag.empty() || etag == version_.etag
                       : !version_.etag.empty() ? etag == version_.etag
                                                : response.header("last-modified") == version_.last_modified;
  if (!is_same || size.value_or(size_) != size_) refuse_change();
}

StoragePtr RangedFile::whole_download() const {
  const auto lock = wait_for(downloading_, *session_);
  if (whole_) return whole_;
  const auto [response, body] = download(*session_, {url_});
  if (!body) session_->refuse(response);
  check_version(response, body->size());
  return whole_ = body;
}

Probe probe(const SessionPtr& session, const std::filesystem::path& path, const std::string& url) {
  auto [response, body] = download(*session, {url, ByteRange{0, RangedFile::smallest_range}});
  // An empty file has no first byte.
  if (response.status == 416) return {response, make_storage("")};
  if (response.status != 206) return {response, body};
  const std::optional<ContentRange> sent = parse_content_range(response.header("content-range"));
  if (!sent || sent->begin != 0 || body->size() > sent->end) refuse_other_range();
  if (body->size() == sent->size) return {response, body};
  const Version version{sent->size.value_or(0), bare_etag(response.header("etag")),
                        response.header("last-modified")};
  // With nothing to tell versions apart, only one response is sure to be of one version.
  if (!sent->size || (version.etag.empty() && version.last_modified.empty())) {
    const Download whole = download(*session, {url});
    if (whole.body && whole.body->size() != sent->size.value_or(whole.body->size())) refuse_change();
    return {whole.response, whole.body};
  }
  const auto file = std::make_shared<RangedFile>(session, path, url, version);
  if (body->size() > 0)
    file->start_with(read_bytes(*body, 0, std::min(body->size(), RangedFile::smallest_range)), response.url);
  return {response, file};
}

}  // namespace ckpt::remote
