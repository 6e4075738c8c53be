#pragma once

#include "pack/input_tree.h"
#include "pack/references.h"

namespace ckpt::packs {

/// All that is decided before a chunk is coded.
struct Plan {
  /// Its files have no hashes yet. Each stream comes with the first file that has it, in that file's order.
  Contents contents;
  /// The bytes of each entry that is a file, of each stream, and of each of the base's files.
  std::vector<StoragePtr> files;
  std::vector<StoragePtr> streams;
  std::vector<StoragePtr> bases;
  std::vector<std::string> warnings;

  Reference reference_of(const Stream& stream) const;
};

/// Finds the tensors, those that repeat, and what each of the others is best coded against. `base` may be
/// null.
Plan plan_pack(const InputTree& tree, const Files* base, Progress& progress);

}  // namespace ckpt::packs
