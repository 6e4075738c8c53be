#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// Globs match the target's names. One that matches none is an error.
struct FitOptions {
  /// For the source's names, as EditOptions::renames.
  std::vector<std::pair<std::string, std::string>> renames;
  /// Copy what the two shapes have in common, and keep the target's values elsewhere.
  std::vector<std::string> resize;
  /// Swap the last two dimensions.
  std::vector<std::string> transpose;
  /// Keep the target's values.
  std::vector<std::string> reinit;
};

/// The target, with the source's values. Each of its names is in one list, or in `renamed` and one other.
struct Fitting {
  struct Renamed {
    std::string from;
    std::string to;
  };

  Rewrite rewrite;
  std::vector<std::string> copied;
  /// A fused tensor has an entry for each of its parts.
  std::vector<Renamed> renamed;
  std::vector<std::string> resized;
  std::vector<std::string> transposed;
  std::vector<std::string> reinitialized;
  /// The source's names that no name of the target takes.
  std::vector<std::string> unused;
};

/// A weight of the target that the source cannot fill as it is.
struct Misfit {
  std::string name;
  /// What differs, in a user's terms.
  std::string cause;
  /// `rename`, `resize`, `transpose` or `reinit`.
  std::string remedy;
};

class DoesNotFit : public Error {
 public:
  DoesNotFit(const std::filesystem::path& source, const std::string& cause, std::vector<Misfit> all,
             FitOptions more)
      : Error(source, cause), misfits(std::move(all)), remedy(std::move(more)) {}

  std::vector<Misfit> misfits;
  /// What to add to the options so that all of them fit.
  FitOptions remedy;
};

/// The source's weights under exactly the target's names, shapes and dtypes, in the target's container and
/// with its settings. Names are paired as diff() pairs them, but never by content or by shape alone.
Fitting fit(const Checkpoint& source, const Checkpoint& target, const FitOptions& options = {},
            Progress& progress = Progress::unwatched());

}  // namespace ckpt
