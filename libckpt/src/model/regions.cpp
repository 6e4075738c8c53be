#include "model/regions.h"

#include <algorithm>
#include <unordered_map>

namespace ckpt {

std::vector<Region> find_regions(std::span<const Tensor* const> tensors) {
  struct View {
    std::size_t storage;  // by first appearance, so that the order owes nothing to addresses
    Extent extent;
    std::size_t index;
  };
  std::unordered_map<const Storage*, std::size_t> storages;
  std::vector<View> views;
  for (const Tensor* tensor : tensors) {
    const std::size_t storage = storages.try_emplace(tensor->storage.get(), storages.size()).first->second;
    views.push_back({storage, extent_of(*tensor), views.size()});
  }
  std::ranges::sort(views, {}, [](const View& view) {
    return std::tuple(view.storage, view.extent.begin, view.extent.end, view.index);
  });

  std::vector<Region> regions;
  for (const View& view : views) {
    const Tensor& tensor = *tensors[view.index];
    if (regions.empty() || regions.back().storage != tensor.storage ||
        view.extent.begin >= regions.back().extent.end) {
      regions.push_back({tensor.storage, view.extent});
    }
    Region& region = regions.back();
    region.extent.end = std::max(region.extent.end, view.extent.end);
    region.members.push_back(view.index);
    region.is_one_view = region.is_one_view && view_key(tensor) == view_key(*tensors[region.members.front()]);
  }
  for (Region& region : regions) {
    std::ranges::sort(region.members);
    region.reachable_bytes = region.is_one_view ? stored_values(*tensors[region.members.front()]).byte_count()
                                                : region.extent.size();
  }
  return regions;
}

}  // namespace ckpt
