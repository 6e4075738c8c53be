#include "document/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "converters/models.h"

namespace ckpt::gui {
namespace {

constexpr std::size_t most_layers = 200;

class RowsByPath {
 public:
  explicit RowsByPath(const TensorList& list) {
    sorted_.reserve(list.rows().size());
    for (const TensorRow& row : list.rows()) sorted_.push_back(&row);
    std::ranges::sort(sorted_, {}, &TensorRow::path);
  }

  const TensorRow* find(const std::optional<TensorSide>& side) const {
    if (!side) return nullptr;
    const auto found = std::ranges::equal_range(sorted_, std::string_view(side->path), {}, &TensorRow::path);
    if (found.empty()) throw Error("the comparison names " + side->path + ", which the inspection lacks");
    return found.front();
  }

 private:
  std::vector<const TensorRow*> sorted_;
};

bool is_unchanged(const TensorChange& change) {
  return change.status == Status::same && !change.tied && !change.untied &&
         change.before->dtype == change.after->dtype;
}

/// What has become NaN has moved furthest.
double distance_of(const Movement& movement) {
  return std::isnan(movement.rel_l2) ? std::numeric_limits<double>::infinity() : movement.rel_l2;
}

/// In their own order.
std::vector<ModuleChange> furthest_moved(const std::vector<ModuleChange>& modules) {
  std::vector<std::size_t> kept(modules.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater(),
                           [&](std::size_t index) { return distance_of(modules[index].movement); });
  kept.resize(std::min(kept.size(), most_layers));
  std::ranges::sort(kept);
  std::vector<ModuleChange> result;
  for (const std::size_t index : kept) result.push_back(modules[index]);
  return result;
}

}  // namespace

const TensorList& Comparison::Side::list_tensors(Progress& progress) {
  if (checkpoint.root.identity() == file->checkpoint.root.identity()) return file->tensors;
  const auto add = [&](const TensorInfo& info, TensorValues values) { mapped.add(info, std::move(values)); };
  inspect_streaming(checkpoint, true, add, progress);
  return mapped;
}

Comparison::Comparison(const OpenFilePtr& first, const OpenFilePtr& second, Depth how_deep,
                       Progress& progress)
    : before{first, first->checkpoint}, after{second, second->checkpoint}, depth(how_deep) {
  warnings = align_layouts(before.checkpoint, after.checkpoint, depth == Depth::metadata, progress);
  const RowsByPath old_rows(before.list_tensors(progress));
  const RowsByPath new_rows(after.list_tensors(progress));
  double furthest = 0;
  const auto add = [&](const TensorChange& change) {
    const auto position = static_cast<std::uint32_t>(tensors.size());
    tensors.push_back({old_rows.find(change.before), new_rows.find(change.after), change.status, change.tied,
                       change.untied, change.movement});
    if (is_unchanged(change)) return;
    changed.push_back(position);
    if (!change.movement || distance_of(*change.movement) <= furthest) return;
    furthest = distance_of(*change.movement);
    most_moved = position;
  };
  difference =
      diff_streaming(before.checkpoint, after.checkpoint, {.quick = depth == Depth::metadata}, add, progress);
  module_count = difference.modules.size();
  difference.modules = furthest_moved(difference.modules);
}

}  // namespace ckpt::gui
