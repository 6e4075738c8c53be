#pragma once

#include "pack/saves.h"

namespace ckpt::packs {

/// By the file and the offset of a segment.
using Counterparts = std::map<std::pair<const std::string*, std::uint64_t>, Segment>;

/// For each tensor of `after`, the one of `before` that `diff` pairs it with, if their elements lie alike.
Counterparts find_counterparts(const OpenSave& before, const OpenSave& after, Progress& progress);

/// The saves of a base, of which each save of the input has one for its own.
class BaseSaves {
 public:
  /// Throws if there is no checkpoint among the files.
  BaseSaves(const Files& files, Progress& progress);

  const Files& files() const { return files_; }
  /// It stays until the next call.
  const OpenSave& choose_for(const std::string& name, std::uint64_t series);

 private:
  struct Known {
    Save save;
    std::uint64_t series;
  };

  const Files& files_;
  Progress& progress_;
  std::vector<Known> saves_;
  const Known* chosen_ = nullptr;
  std::optional<OpenSave> open_;
};

}  // namespace ckpt::packs
