#pragma once

#include <array>
#include <deque>

#include "ckpt/diff.h"
#include "document/document.h"

namespace ckpt::gui {

/// A TensorChange that points to the rows of the two files. One side may be null.
struct ChangeRow {
  const TensorRow* before;
  const TensorRow* after;
  Status status;
  bool tied;
  bool untied;
  std::optional<Movement> movement;
};

/// What `ckpt diff` says of two open files. It never changes, so any thread may read it.
struct Comparison {
  struct Side {
    OpenFilePtr file;
    /// The file's, unless that had to be mapped to the other's names, as a folder is to GGUF's.
    Checkpoint checkpoint;
    TensorList mapped;

    const TensorList& list_tensors(Progress& progress);
  };

  Comparison(const OpenFilePtr& first, const OpenFilePtr& second, Depth how_deep, Progress& progress);

  bool is_same() const { return changed.empty() && difference.unconfirmed.empty() && !difference.differs(); }

  Side before;
  Side after;
  Depth depth;
  /// What the user should know of a mapping.
  std::vector<std::string> warnings;
  std::deque<ChangeRow> tensors;
  /// These two are positions in `tensors`.
  std::vector<std::uint32_t> changed;
  std::optional<std::uint32_t> most_moved;
  /// With no tensors, and of `module_count` modules only those that moved furthest.
  Difference difference;
  std::size_t module_count = 0;
};

using ComparisonPtr = std::shared_ptr<const Comparison>;

}  // namespace ckpt::gui
