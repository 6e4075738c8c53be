#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

namespace ckpt {

/// A hash map for an entry or two for each of a million tensors. It allocates nothing for an entry, and keeps
/// them in the order in which they came, so that going through them goes through memory in order too.
/// Adding an entry may move the others. None can be removed.
template <typename Key, typename Mapped, typename Hash = std::hash<Key>>
class FlatMap {
 public:
  using Entry = std::pair<Key, Mapped>;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }

  void reserve(std::size_t count) {
    entries_.reserve(count);
    while (slots_.size() < 2 * count) grow();
  }

  /// Null if there is no such key.
  const Mapped* find(const Key& key) const {
    const std::uint32_t number = empty() ? 0 : slots_[slot_of(key, hash_of(key))].number;
    return number == 0 ? nullptr : &entries_[number - 1].second;
  }
  Mapped* find(const Key& key) { return const_cast<Mapped*>(std::as_const(*this).find(key)); }
  bool contains(const Key& key) const { return find(key) != nullptr; }

  /// The key's value, and whether it is new and so was made from the arguments.
  template <typename... Arguments>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved, through a tuple
  std::pair<Mapped&, bool> try_emplace(Key key, Arguments&&... arguments) {
    if (slots_.size() < 2 * (size() + 1)) grow();
    const std::uint32_t hash = hash_of(key);
    Slot& slot = slots_[slot_of(key, hash)];
    if (slot.number != 0) return {entries_[slot.number - 1].second, false};
    entries_.emplace_back(std::piecewise_construct, std::forward_as_tuple(std::move(key)),
                          std::forward_as_tuple(std::forward<Arguments>(arguments)...));
    slot = {hash, static_cast<std::uint32_t>(size())};
    return {entries_.back().second, true};
  }
  Mapped& operator[](Key key) { return try_emplace(std::move(key)).first; }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t number = 0;  // of the entry, from 1
  };

  /// Mixed, since the hash of a pointer or an integer is the number itself.
  static std::uint32_t hash_of(const Key& key) {
    return static_cast<std::uint32_t>(std::uint64_t{Hash()(key)} * 0x9E3779B97F4A7C15 >> 32);
  }

  /// From the hash's high bits, so that growing keeps the slots in order.
  std::size_t home_of(std::uint32_t hash) const { return std::uint64_t{hash} * slots_.size() >> 32; }
  std::size_t after(std::size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  /// The key's slot, or the empty one that it would get.
  std::size_t slot_of(const Key& key, std::uint32_t hash) const {
    std::size_t at = home_of(hash);
    while (slots_[at].number != 0 &&
           (slots_[at].hash != hash || entries_[slots_[at].number - 1].first != key))
      at = after(at);
    return at;
  }

  void grow() {
    const std::vector<Slot> old =
        std::exchange(slots_, std::vector<Slot>(std::max<std::size_t>(16, 2 * slots_.size())));
    for (const Slot& slot : old) {
      if (slot.number == 0) continue;
      std::size_t at = home_of(slot.hash);
      while (slots_[at].number != 0) at = after(at);
      slots_[at] = slot;
    }
  }

  std::vector<Entry> entries_;
  std::vector<Slot> slots_;
};

template <typename Key, typename Hash = std::hash<Key>>
class FlatSet {
 public:
  /// False if it was there already.
  bool insert(Key key) { return keys_.try_emplace(std::move(key)).second; }
  bool contains(const Key& key) const { return keys_.contains(key); }
  std::size_t size() const { return keys_.size(); }

 private:
  FlatMap<Key, bool, Hash> keys_;
};

}  // namespace ckpt
