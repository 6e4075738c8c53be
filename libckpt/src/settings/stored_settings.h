#pragma once

#include <map>
#include <string>
#include <vector>

#include "ckpt/config.h"
#include "layout/layout.h"

namespace ckpt {

/// The values of a checkpoint that are no tensors, as plain values under their paths.
struct StoredValues {
  /// From the layout's settings keys and the container's metadata, whose paths start with `@metadata`.
  std::vector<Setting> settings;
  /// Counters, losses, meters, and the optimizer's groups. Its state for each parameter is left out.
  std::vector<Setting> state;
};

StoredValues flatten_values(const Checkpoint& checkpoint, const Layout& layout);

/// Settings by their own names, such as `batch_size`, wherever a layout keeps them.
class NamedSettings {
 public:
  NamedSettings(const Checkpoint& checkpoint, const Layout& layout);

  /// The first of these that is set, or None.
  Setting find(std::initializer_list<std::string_view> names) const;
  Value operator[](std::string_view name) const { return find({name}).value; }
  bool is_on(std::string_view name) const { return (*this)[name].boolean().value_or(false); }

 private:
  std::map<std::string, Value, std::less<>> values_;
};

}  // namespace ckpt
