#include "fit/misfits.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "fit/supply.h"
#include "settings/axes.h"
#include "support/strings.h"

namespace ckpt {

Misfit shape_misfit(const std::string& name, const Shape& from, const Shape& to, bool extends_labels) {
  const std::string shapes = fmt::format("{} here, {} in the target", format_shape(from), format_shape(to));
  if (from.size() != to.size()) return {name, shapes + "; the number of dimensions differs", "reinit"};
  if (Shape swapped = from; from.size() > 1) {
    std::swap(swapped.end()[-1], swapped.end()[-2]);
    if (swapped == to) return {name, shapes + "; it is transposed", "transpose"};
  }
  // The overlap of a fused tensor would put one part's rows in another's place.
  Misfit misfit{name, shapes, names_fused_tensor(name) ? "reinit" : "resize"};
  for (std::size_t dimension = 0; dimension < to.size(); ++dimension) {
    const AxisKind axis = axis_of(name, dimension, to.size());
    if (from[dimension] == to[dimension] || axis == AxisKind::unknown) continue;
    misfit.cause += fmt::format("; {} differs", describe(axis));
    // Another task's classes have nothing to do with the old ones.
    if (axis == AxisKind::classes && !extends_labels) misfit.remedy = "reinit";
  }
  return misfit;
}

bool extends_labels(const Checkpoint& source, const Checkpoint& target) {
  const Value labels = source.source.metadata["config"]["id2label"];
  const Value wanted = target.source.metadata["config"]["id2label"];
  return labels.dict() && wanted.dict() &&
         std::ranges::all_of(labels.dict()->entries, [&](const Dict::Entry& entry) {
           const std::string_view label = entry.second.text().value_or("LABEL_");
           return !label.starts_with("LABEL_") && wanted[entry.first.text().value_or("")].text() == label;
         });
}

}  // namespace ckpt
