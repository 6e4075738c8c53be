#pragma once

#include <optional>
#include <vector>

#include "analysis/survey.h"

namespace ckpt {

/// A name of one checkpoint, of the other, or of both.
struct Match {
  std::optional<std::size_t> before;
  std::optional<std::size_t> after;
  bool renamed = false;
};

/// One spelling for the names that a weight has had, in any framework and however it is stored.
std::string canonical_name(std::string_view stored);

/// Pairs the names of two checkpoints: by name, then across wrappers and prefixes, then by content.
/// Every name appears once: those of `after` in their order, then the ones that it lacks.
std::vector<Match> match_names(const Survey& before, const Survey& after, Progress& progress);

}  // namespace ckpt
