#include "analysis/ledger.h"

#include <algorithm>
#include <map>

#include "model/regions.h"

namespace ckpt {

std::uint64_t Ledger::unreachable() const {
  std::uint64_t total = 0;
  for (const Stored& stored : storages) total += stored.unreachable;
  return total;
}

Ledger draw_up_ledger(const Inventory& inventory, std::uint64_t file_bytes) {
  std::vector<const Tensor*> tensors;
  tensors.reserve(inventory.tensors.size());
  for (const NamedTensor& named : inventory.tensors) tensors.push_back(&named.tensor());
  const auto rank = [&](std::size_t index) { return std::pair(inventory.tensors[index].role, index); };

  Ledger ledger{.names = std::vector<Ledger::Name>(tensors.size())};
  std::uint64_t stored_bytes = 0;
  const auto enter = [&](Region& region) {
    std::ranges::sort(region.members, {}, rank);
    const std::size_t leader = region.members.front();
    Ledger::Stored& stored = ledger.storages.back();
    stored.owner = std::ranges::min(stored.owner, leader, {}, rank);
    stored.unreachable -= region.reachable_bytes;

    std::map<ViewKey, std::size_t> first_names;
    std::uint64_t unclaimed = region.reachable_bytes;
    for (const std::size_t member : region.members) {
      const std::size_t first =
          region.is_one_view ? leader
                             : first_names.try_emplace(view_key(*tensors[member]), member).first->second;
      const bool shares = first == member && !region.is_one_view;
      const std::uint64_t claim =
          shares ? std::min(unclaimed, stored_values(*tensors[member]).byte_count()) : 0;
      ledger.names[member] = {claim, first, static_cast<std::uint32_t>(ledger.storages.size() - 1),
                              !region.is_one_view};
      unclaimed -= claim;
    }
    ledger.names[leader].bytes += unclaimed;
  };
  ledger.storages.reserve(tensors.size());
  for_each_storage(tensors, [&](std::span<Region> regions) {
    const StoragePtr& storage = regions.front().storage;
    ledger.storages.push_back({storage.get(), regions.front().members.front(), storage->size()});
    stored_bytes += storage->stored_size();
    std::ranges::for_each(regions, enter);
  });
  // A checkpoint that was built in memory has no file yet.
  ledger.file_bytes = std::max(file_bytes, stored_bytes);
  ledger.overhead = ledger.file_bytes - stored_bytes;
  return ledger;
}

std::vector<std::uint64_t> file_shares(const Inventory& inventory, const Ledger& ledger) {
  std::vector<std::uint64_t> shares(ledger.names.size());
  for (const Ledger::Stored& stored : ledger.storages) shares[stored.owner] = stored.storage->stored_size();
  for (std::size_t index = 0; index < shares.size(); ++index) {
    const Ledger::Name& name = ledger.names[index];
    const auto& [storage, owner, unreachable] = ledger.storages[name.storage];
    if (index == owner || name.bytes == 0 ||
        inventory.tensors[index].section != inventory.tensors[owner].section)
      continue;
    const long double ratio = static_cast<long double>(storage->stored_size()) / storage->size();
    shares[index] = std::min(shares[owner], static_cast<std::uint64_t>(name.bytes * ratio));
    shares[owner] -= shares[index];
  }
  return shares;
}

}  // namespace ckpt
