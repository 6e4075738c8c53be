#include "rewrite/compact.h"

#include <numeric>

#include "model/graph.h"
#include "model/storages.h"

namespace ckpt {
namespace {

std::vector<Tensor*> all_tensors(const Value& root) {
  std::vector<Tensor*> tensors;
  for (TensorRecord* record : all_records(root)) tensors.push_back(&record->tensor);
  return tensors;
}

/// The same values without the holes between them. A dimension that only repeated them still does.
Tensor packed(const Tensor& view) {
  Tensor stored = unexpanded(view);
  stored.conjugated = stored.negated = false;
  Tensor result = view;
  result.storage = values_of(stored);
  result.offset = 0;
  result.strides = row_major_strides(stored.shape);
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (stored.shape[axis] != view.shape[axis]) result.strides[axis] = 0;
  }
  return result;
}

std::uint64_t reachable_bytes(std::span<const Region> regions) {
  std::uint64_t total = 0;
  for (const Region& region : regions) total += region.reachable_bytes;
  return total;
}

}  // namespace

void isolate(const Region& region, std::span<Tensor* const> tensors) {
  if (region.reachable_bytes == region.storage->size() && region.reachable_bytes > 0) return;
  // One tensor can be a member several times, once for each name, so all are worked out before any is
  // changed.
  std::vector<Tensor> moved;
  if (region.reachable_bytes < region.extent.size()) {
    moved.assign(region.members.size(), packed(*tensors[region.members.front()]));
  } else {
    std::size_t alignment = 1;
    for (const std::size_t member : region.members)
      alignment = std::lcm(alignment, size_of(tensors[member]->dtype));
    const std::uint64_t begin = region.extent.begin / alignment * alignment;
    const StoragePtr storage = slice(region.storage, begin, region.extent.end - begin);
    for (const std::size_t member : region.members) {
      Tensor& tensor = moved.emplace_back(*tensors[member]);
      tensor.storage = storage;
      tensor.offset =
          storage->size() == 0 ? 0 : tensor.offset - static_cast<std::int64_t>(begin / size_of(tensor.dtype));
    }
  }
  for (std::size_t index = 0; index < moved.size(); ++index)
    *tensors[region.members[index]] = std::move(moved[index]);
}

void compact(const Value& root) {
  const std::vector<Tensor*> tensors = all_tensors(root);
  for_each_storage(tensors, [&](std::span<const Region> regions) {
    if (reachable_bytes(regions) == regions.front().storage->size()) return;
    for (const Region& region : regions) isolate(region, tensors);
  });
}

DataSize data_size(const Value& root) {
  DataSize size;
  for_each_storage(all_tensors(root), [&](std::span<const Region> regions) {
    size.stored += regions.front().storage->stored_size();
    size.plain += regions.front().storage->size();
    size.reachable += reachable_bytes(regions);
  });
  return size;
}

}  // namespace ckpt
