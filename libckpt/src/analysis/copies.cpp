#include "analysis/copies.h"

#include <map>

#include "layout/folder_inventory.h"
#include "layout/tied_names.h"
#include "support/strings.h"

namespace ckpt {

std::vector<std::vector<std::size_t>> equal_weights(const Inventory& inventory, const Ledger& ledger,
                                                    const std::vector<WeightFacts>& facts) {
  std::map<std::size_t, std::vector<std::size_t>> by_original;
  for (std::size_t name = 0; name < facts.size(); ++name) {
    if (!facts[name].copy_of || ledger.names[name].first != name || !inventory.tensors[name].is_weight())
      continue;
    const std::size_t original = *facts[name].copy_of;
    by_original.try_emplace(original, 1, original).first->second.push_back(name);
  }
  std::vector<std::vector<std::size_t>> groups;
  for (auto& [original, group] : by_original) groups.push_back(std::move(group));
  return groups;
}

std::vector<std::size_t> tieable(const Checkpoint& checkpoint, const Inventory& inventory,
                                 std::span<const std::size_t> group) {
  const FolderFile* file = file_at(checkpoint.source, inventory.tensors[group.front()].path);
  const Checkpoint& home = file ? *file->checkpoint : checkpoint;
  std::vector<std::string_view> keys;
  for (const std::size_t name : group) keys.push_back(last_part(inventory.tensors[name].path, "/"));
  const std::vector<bool> shares =
      may_share_bytes(home, file ? framework_of(home) : *inventory.layout.framework, keys);
  std::vector<std::size_t> names;
  for (std::size_t index = 0; index < group.size(); ++index) {
    if (shares[index]) names.push_back(group[index]);
  }
  return names;
}

}  // namespace ckpt
