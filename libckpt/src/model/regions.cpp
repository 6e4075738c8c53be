#include "model/regions.h"

#include <algorithm>

#include "support/flat_map.h"

namespace ckpt {
namespace {

/// A storage's number and a position in the list of tensors.
using Member = std::pair<std::uint32_t, std::uint32_t>;

/// Storages are numbered by first appearance, so that the order owes nothing to addresses.
std::vector<Member> sort_by_storage(std::span<const Tensor* const> tensors) {
  FlatMap<const Storage*, std::uint32_t> numbers;
  numbers.reserve(tensors.size());
  std::vector<Member> members;
  members.reserve(tensors.size());
  for (const Tensor* tensor : tensors) {
    const auto next = static_cast<std::uint32_t>(numbers.size());
    members.emplace_back(numbers.try_emplace(tensor->storage.get(), next).first, members.size());
  }
  if (numbers.size() < members.size()) std::ranges::sort(members);
  return members;
}

/// Joins the regions of single views of one storage where they overlap.
void merge_overlapping(std::vector<Region>& regions, std::span<const Tensor* const> tensors) {
  std::ranges::stable_sort(regions, {},
                           [](const Region& view) { return std::pair(view.extent.begin, view.extent.end); });
  std::vector<Region> merged;
  for (Region& view : regions) {
    if (merged.empty() || view.extent.begin >= merged.back().extent.end) {
      merged.push_back(std::move(view));
      continue;
    }
    Region& region = merged.back();
    region.extent.end = std::max(region.extent.end, view.extent.end);
    region.members.push_back(view.members.front());
    region.is_one_view = region.is_one_view && view_key(*tensors[view.members.front()]) ==
                                                   view_key(*tensors[region.members.front()]);
    if (!region.is_one_view) region.reachable_bytes = region.extent.size();
  }
  for (Region& region : merged) std::ranges::sort(region.members);
  regions = std::move(merged);
}

}  // namespace

void for_each_storage(std::span<const Tensor* const> tensors,
                      const std::function<void(std::span<Region>)>& visit) {
  const std::vector<Member> members = sort_by_storage(tensors);
  std::vector<Region> regions;  // reused, since most storages have one tensor and there may be a million
  for (auto first = members.begin(); first != members.end();) {
    const auto last =
        std::find_if(first, members.end(), [&](Member other) { return other.first != first->first; });
    regions.resize(last - first);
    for (Region& region : regions) {
      const std::size_t index = (first++)->second;
      const Tensor& tensor = *tensors[index];
      region.storage = tensor.storage;
      region.extent = extent_of(tensor);
      region.members.assign(1, index);
      region.is_one_view = true;
      region.reachable_bytes =
          tensor.is_contiguous() ? region.extent.size() : stored_values(tensor).byte_count();
    }
    if (regions.size() > 1) merge_overlapping(regions, tensors);
    visit(regions);
  }
}

void for_each_region(std::span<const Tensor* const> tensors,
                     const std::function<void(const Region&)>& visit) {
  for_each_storage(tensors,
                   [&](std::span<Region> regions) { std::ranges::for_each(regions, std::cref(visit)); });
}

}  // namespace ckpt
