#pragma once

#include <string>
#include <vector>

#include "ckpt/inspect.h"
#include "layout/framework.h"

namespace ckpt {

/// A subtree with one role. A tensor belongs to the deepest section above it.
struct Section {
  std::string name;
  Role role = Role::other;
  std::string path;
  /// If not empty, the section is only the keys at `path` that start with this.
  std::string key_prefix;
  /// What its tensors' names start with in a state dict of the whole checkpoint, such as `critic.`.
  std::string name_prefix;
  /// Its key speaks of an EMA. It is one only if it has live twins, and is a network like any other if not.
  bool may_be_ema = false;
  /// Of an EMA: what its framework's loader does with it.
  EmaUse ema_use = EmaUse::unknown;
  /// Nothing says what it is.
  bool is_unidentified = false;

  /// True of the weights, and of an EMA that a loader may read in their place.
  bool is_model() const {
    return role == Role::weights ||
           (role == Role::ema && (ema_use == EmaUse::unknown || ema_use == EmaUse::preferred));
  }
};

/// Which parts of a checkpoint are what.
struct Layout {
  std::string name;
  const Framework* framework = nullptr;
  std::vector<Section> sections;
  /// The top-level keys that hold settings.
  std::vector<std::string> settings;

  /// Null if there is no such section.
  const Section* first(Role role) const;
};

/// Leaves it to take_inventory() to tell an EMA from the weights, which takes the names of both.
Layout detect_layout(const Checkpoint& checkpoint);

}  // namespace ckpt
