#include "pack/chunk_cache.h"

#include <pthread.h>

#include <list>
#include <map>
#include <mutex>

namespace ckpt::packs {
namespace {

class ChunkCache {
 public:
  static ChunkCache& shared() {
    static ChunkCache cache;
    return cache;
  }

  ChunkBytes find(ChunkKey key) {
    const std::lock_guard lock(mutex_);
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found->second);
    return found->second->bytes;
  }

  void add(ChunkKey key, ChunkBytes bytes, std::size_t size) {
    constexpr std::size_t capacity = 24 << 20;
    constexpr std::size_t bookkeeping = 256;
    const std::lock_guard lock(mutex_);
    if (places_.contains(key)) return;
    recent_.push_front({key, std::move(bytes), size + bookkeeping});
    places_.emplace(key, recent_.begin());
    for (held_ += recent_.front().cost; held_ > capacity; recent_.pop_back()) {
      held_ -= recent_.back().cost;
      places_.erase(recent_.back().key);
    }
  }

 private:
  struct Item {
    ChunkKey key;
    ChunkBytes bytes;
    std::size_t cost;
  };

  // HDF5 files are read by a forked child, which must not inherit a lock that another thread holds.
  ChunkCache() {
    const auto unlock = [] { shared().mutex_.unlock(); };
    ::pthread_atfork([] { shared().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  std::list<Item> recent_;  // most recent first
  std::map<ChunkKey, std::list<Item>::iterator> places_;
  std::size_t held_ = 0;
};

}  // namespace

ChunkBytes cached_chunk(ChunkKey key, std::size_t size,
                        const std::function<void(std::span<std::byte>)>& decode) {
  if (ChunkBytes found = ChunkCache::shared().find(key)) return found;
  auto fresh = std::make_unique_for_overwrite<std::byte[]>(size);
  decode({fresh.get(), size});
  ChunkBytes bytes = std::move(fresh);
  ChunkCache::shared().add(key, bytes, size);
  return bytes;
}

}  // namespace ckpt::packs
