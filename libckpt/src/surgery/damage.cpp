#include "surgery/damage.h"

#include <mutex>

#include "model/graph.h"
#include "model/origin.h"
#include "support/parallel.h"

namespace ckpt {

std::unordered_set<const Storage*> damaged_storages(const Value& root, Progress& progress) {
  std::unordered_set<const Storage*> seen;
  std::vector<const Storage*> storages;
  std::uint64_t total = 0;
  for (const TensorRecord* record : all_records(root)) {
    if (!seen.insert(record->tensor.storage.get()).second) continue;
    storages.push_back(record->tensor.storage.get());
    total += storages.back()->size();
  }
  progress.begin("checking", total);
  std::unordered_set<const Storage*> damaged;
  std::mutex mutex;
  parallel_for(storages.size(), [&](std::size_t index) {
    const auto condemn = [&] {
      const std::lock_guard lock(mutex);
      damaged.insert(storages[index]);
    };
    try {
      storages[index]->verify();
      const Origin origin = origin_of(*storages[index]);
      if (const auto* pieces = dynamic_cast<const CheckedInPieces*>(origin.storage))
        pieces->verify_range(origin.offset, storages[index]->size());
    } catch (const ChecksumMismatch&) {
      condemn();
    } catch (const Truncated&) {
      condemn();
    }
    progress.advance(storages[index]->size());
  });
  return damaged;
}

}  // namespace ckpt
