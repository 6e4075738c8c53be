#include "model/regions.h"

#include <algorithm>

#include "support/flat_map.h"

namespace ckpt {

std::vector<Region> find_regions(std::span<const Tensor* const> tensors) {
  struct View {
    std::size_t storage;  // by first appearance, so that the order owes nothing to addresses
    Extent extent;
    std::size_t index;
  };
  FlatMap<const Storage*, std::size_t> storages;
  storages.reserve(tensors.size());
  std::vector<View> views;
  views.reserve(tensors.size());
  for (const Tensor* tensor : tensors) {
    const std::size_t storage = storages.try_emplace(tensor->storage.get(), storages.size()).first;
    views.push_back({storage, extent_of(*tensor), views.size()});
  }
  const auto place = [](const View& view) {
    return std::tuple(view.storage, view.extent.begin, view.extent.end, view.index);
  };
  if (!std::ranges::is_sorted(views, {}, place)) std::ranges::sort(views, {}, place);

  std::vector<Region> regions;
  regions.reserve(storages.size());
  for (const View& view : views) {
    const Tensor& tensor = *tensors[view.index];
    if (regions.empty() || regions.back().storage != tensor.storage ||
        view.extent.begin >= regions.back().extent.end) {
      regions.push_back({tensor.storage, view.extent});
    }
    Region& region = regions.back();
    region.extent.end = std::max(region.extent.end, view.extent.end);
    region.members.push_back(view.index);
    if (region.members.size() == 1)
      region.reachable_bytes =
          tensor.is_contiguous() ? view.extent.size() : stored_values(tensor).byte_count();
    region.is_one_view =
        region.is_one_view &&
        (region.members.size() == 1 || view_key(tensor) == view_key(*tensors[region.members.front()]));
    if (!region.is_one_view) region.reachable_bytes = region.extent.size();
  }
  for (Region& region : regions) std::ranges::sort(region.members);
  return regions;
}

}  // namespace ckpt
