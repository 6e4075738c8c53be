#include <unordered_set>

#include "coder/planes.h"
#include "converters/pack.h"
#include "model/graph.h"
#include "model/origin.h"
#include "model/storages.h"
#include "support/chunks.h"

namespace ckpt {
namespace {

struct TypedStorage {
  const Storage* storage;
  coder::Element element;
};

/// Those that lie in a file as they are. A pack gains little on what is compressed already.
void add_storages(const Value& root, std::unordered_set<const Storage*>& seen,
                  std::vector<TypedStorage>& storages) {
  constexpr std::uint64_t smallest = 4096;
  for_each_container(root, [&](const Value& value) {
    const Tensor* tensor = value.tensor();
    if (!tensor || tensor->storage->size() < smallest || !seen.insert(tensor->storage.get()).second) return;
    const Storage& storage = *tensor->storage;
    const Storage* origin = origin_of(storage).storage;
    if (origin && origin != &storage && storage.stored_size() == storage.size())
      storages.push_back({&storage, coder::element_of(tensor->dtype)});
  });
}

class Sampler {
 public:
  explicit Sampler(std::span<const TypedStorage> storages) : storages_(storages) {}

  /// What share of their size the bytes about this place would take in a pack.
  double share_at(std::size_t index, std::uint64_t place) {
    constexpr std::uint64_t sample_bytes = 32 << 10;
    const auto [storage, element] = storages_[index];
    if (is_repeated(index)) return 0;
    const Scratch wide;
    const Scratch narrow;
    const std::span<std::byte> values = wide.bytes(std::min(sample_bytes, storage->size() / 8 * 8));
    storage->read(std::min(place, storage->size() - values.size()) / 8 * 8, values);
    const auto half = coder::narrow(element, values, narrow.bytes(0).data());
    return half ? coder::share_in_planes(*half, narrow.bytes(values.size() / 2)) / 2
                : coder::share_in_planes(element, values);
  }

 private:
  /// As far as a few bytes from the middle tell, and only so many storages are asked.
  bool is_repeated(std::size_t index) {
    constexpr std::size_t most_asked = 500;
    for (; asked_ <= index && asked_ < most_asked; ++asked_) {
      const Storage& storage = *storages_[asked_].storage;
      is_repeated_.push_back(
          !middles_.insert(std::to_string(storage.size()) + read_bytes(storage, storage.size() / 2, 256))
               .second);
    }
    return index < asked_ && is_repeated_[index];
  }

  std::span<const TypedStorage> storages_;
  std::size_t asked_ = 0;
  std::unordered_set<std::string> middles_;
  std::vector<bool> is_repeated_;
};

}  // namespace

std::uint64_t estimate_packed_bytes(const Checkpoint& checkpoint) {
  std::unordered_set<const Storage*> seen;
  std::vector<TypedStorage> storages;
  add_storages(checkpoint.root, seen, storages);
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.checkpoint && !file.is_main) add_storages(file.checkpoint->root, seen, storages);
  }
  // The largest come first, since it matters most whether they repeat.
  std::ranges::stable_sort(storages, std::greater(),
                           [](const TypedStorage& typed) { return typed.storage->size(); });
  std::uint64_t total = 0;
  for (const TypedStorage& typed : storages) total += typed.storage->size();

  constexpr std::uint64_t samples = 48;
  const std::uint64_t step = total / samples;
  Sampler sampler(storages);
  double saved = 0;
  std::uint64_t place = step / 2;
  for (std::size_t index = 0; index < storages.size(); place -= storages[index++].storage->size()) {
    for (; place < storages[index].storage->size(); place += step)
      saved += static_cast<double>(step) * (1 - sampler.share_at(index, place));
  }
  return checkpoint.source.bytes -
         std::min(checkpoint.source.bytes, static_cast<std::uint64_t>(std::max(saved, 0.0)));
}

}  // namespace ckpt
