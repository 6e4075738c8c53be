#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_map>

#include "train/host.h"

// malloc would fault in fresh pages for each step's tensors, or else leave ever more holes as their shapes
// vary.

namespace ckpt::train {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20;

constexpr std::size_t round_up(std::size_t size, std::size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/// First fit within reserved addresses. Memory that was used once stays mapped, for the next step.
class Arena {
 public:
  Arena() {
    void* const start = mmap(nullptr, reserved + huge_page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return;  // as under `ulimit -v`
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    base_ = static_cast<std::byte*>(start) + (round_up(address, huge_page) - address);
    madvise(base_, reserved, MADV_HUGEPAGE);
    holes_.emplace(0, reserved);
  }

  /// Null if there is no room.
  void* take(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const std::size_t size = round_up(bytes, cache_line);
    const auto hole = std::ranges::find_if(holes_, [&](const auto& entry) { return entry.second >= size; });
    if (hole == holes_.end() || !map_up_to(hole->first + size)) return nullptr;
    const auto [offset, room] = *hole;
    holes_.erase(hole);
    if (room > size) holes_.emplace(offset + size, room - size);
    sizes_.emplace(base_ + offset, size);
    return base_ + offset;
  }

  /// False if the block is not one of its own.
  bool give_back(void* block) {
    const std::scoped_lock lock(mutex_);
    const auto taken = sizes_.extract(block);
    if (!taken) return false;
    const auto hole = holes_.emplace(static_cast<std::byte*>(block) - base_, taken.mapped()).first;
    join_with_next(hole);
    if (hole != holes_.begin()) join_with_next(std::prev(hole));
    if (is_at_limit_) unmap_from(round_up(holes_.rbegin()->first, huge_page));
    return true;
  }

 private:
  using Holes = std::map<std::size_t, std::size_t>;
  static constexpr std::size_t reserved = std::size_t{1} << 42;

  bool map_up_to(std::size_t end) {
    if (end <= mapped_) return true;
    const std::size_t wanted = round_up(end, huge_page);
    if (mprotect(base_ + mapped_, wanted - mapped_, PROT_READ | PROT_WRITE) != 0) {
      is_at_limit_ = true;
      return false;
    }
    mapped_ = wanted;
    return true;
  }

  void unmap_from(std::size_t end) {
    constexpr int replacing = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (end < mapped_ && mmap(base_ + end, mapped_ - end, PROT_NONE, replacing, -1, 0) != MAP_FAILED)
      mapped_ = end;
  }

  void join_with_next(Holes::iterator hole) {
    const auto next = std::next(hole);
    if (next == holes_.end() || hole->first + hole->second != next->first) return;
    hole->second += next->second;
    holes_.erase(next);
  }

  std::mutex mutex_;
  std::byte* base_ = nullptr;
  std::size_t mapped_ = 0;
  /// Once it has been refused memory it keeps none to spare, or the process could not even start a thread.
  bool is_at_limit_ = false;
  /// Sizes by offset.
  Holes holes_;
  std::unordered_map<void*, std::size_t> sizes_;
};

class ArenaAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    // malloc is quick with small blocks, and they would clutter the list of holes.
    constexpr std::size_t smallest = 16 << 10;
    void* block = bytes >= smallest ? arena().take(bytes) : nullptr;
    if (!block) block = c10::alloc_cpu(bytes);
    return {block, block, &release, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }

 private:
  /// Never destroyed, since static tensors may outlive anything.
  static Arena& arena() {
    static auto* const instance = new Arena;
    return *instance;
  }

  static void release(void* block) {
    if (!arena().give_back(block)) c10::free_cpu(block);
  }
};

}  // namespace

void use_tensor_arena() {
  static auto* const allocator = new ArenaAllocator;
  c10::SetCPUAllocator(allocator, /*priority=*/1);
}

}  // namespace ckpt::train
