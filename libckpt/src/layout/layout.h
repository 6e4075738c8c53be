#pragma once

#include <string>
#include <vector>

#include "ckpt/inspect.h"

namespace ckpt {

/// A subtree with one role. A tensor belongs to the deepest section above it.
struct Section {
  std::string name;
  Role role = Role::other;
  std::string path;
  /// If not empty, the section is only the keys at `path` that start with this.
  std::string key_prefix;
};

/// Which parts of a checkpoint are what.
struct Layout {
  std::string name;
  std::vector<Section> sections;
  /// The top-level keys that hold settings.
  std::vector<std::string> settings;

  /// Null if there is no such section.
  const Section* first(Role role) const;
};

Layout detect_layout(const Checkpoint& checkpoint);

}  // namespace ckpt
