#pragma once

#include "pack/archive.h"

namespace ckpt::packs {

struct Damage {
  /// False too if all that is damaged has a second copy.
  bool is_sound = true;
  bool is_truncated = false;
  /// The entries that cannot be restored.
  std::vector<std::size_t> files;
  /// The tensors' paths, after their files' names in a pack of several. A file that has lost other bytes is
  /// here too.
  std::vector<std::string> paths;

  std::string describe(const Archive& archive) const;
};

/// Decodes every chunk that has not been decoded yet.
Damage find_damage(const Archive& archive, Progress& progress);

}  // namespace ckpt::packs
