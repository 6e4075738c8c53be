#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// The parts of a text that are of interest. The second argument is the key that it is stored under.
using TextFinder = std::function<std::vector<std::string_view>(std::string_view, std::string_view)>;

struct TextMatches {
  /// Paths, or names of a folder's files.
  std::vector<std::string> places;
  std::set<std::string> texts;
};

/// Searches all the text that a release would carry: in the graph, the metadata, and a folder's files.
TextMatches find_in_text(const Checkpoint& checkpoint, const TextFinder& finder);

/// Removes what that would find from a clone. Returns the places.
std::vector<std::string> blank_in_text(Checkpoint& checkpoint, const TextFinder& finder);

}  // namespace ckpt
