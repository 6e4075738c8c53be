#pragma once

#include "converters/runs.h"
#include "layout/numbered_name.h"
#include "layout/training_record.h"
#include "runs/listing.h"

namespace ckpt {

/// A checkpoint of a run: what reports show of it, and the evidence on which it may be changed.
struct Member {
  RunCheckpoint shown;
  Place place;
  TrainingRecord record;
  NumberedName numbered;
  /// A hash of its weights' names and shapes. 0 if it has none.
  std::uint64_t model = 0;
  /// A hash of the checksums that the file declares for its weights. 0 unless it has one for each.
  std::uint64_t weights = 0;
  /// The optimizer state that can be dropped from it.
  std::uint64_t strippable_bytes = 0;
  /// A file in its folder that no trainer is known to write, or empty.
  std::string foreign_file;
  /// Files beyond its own that were read to open it.
  std::vector<FileId> needs;
  /// Its place in the run: equal for the copies of one save, and higher for a later one.
  std::optional<std::int64_t> position;
  /// It is one rank's part of a model, and the other parts are not known.
  bool is_part = false;

  std::string name() const { return place.path().substr(place.path().rfind('/') + 1); }
  bool is_whole() const { return shown.condition == Condition::whole; }
};

/// Sets all but what depends on other checkpoints. Null if the files are no checkpoint after all.
std::optional<Member> read_member(const Place& place, const RunOptions& options);

/// The files of a folder that stripping it removes, by their names in it.
std::vector<std::string> optimizer_files_of(const Checkpoint& checkpoint);

}  // namespace ckpt
