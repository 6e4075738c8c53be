#pragma once

#include <functional>

#include "runs/census.h"

namespace ckpt {

struct Verdict {
  /// Why it stays. With none it is removed.
  std::vector<std::string> reasons;
  bool may_be_stripped = false;
  bool is_verified = false;

  bool is_kept() const { return !reasons.empty(); }
};

/// What holds whatever the options say.
struct Safeguards {
  /// As Census::needed.
  const std::map<FileId, std::string>& needed;
  std::set<FileId> being_written;
  /// Asked once of each save that the others would go on the word of.
  std::function<bool(const Member&)> is_sound;
};

/// Why the options cannot be applied to a run. Null if they can.
std::optional<Error> obstacle_to_cleaning(const Series& series, const CleanOptions& options);

/// One verdict for each member of a run that has no obstacle.
std::vector<Verdict> judge(const Series& series, const CleanOptions& options, const Safeguards& safeguards);

/// Counts the bytes that removing files frees: those of a file once its last name has gone.
class FreedBytes {
 public:
  std::uint64_t by_removing(std::span<const DiskFile> files);

 private:
  std::map<FileId, std::uint64_t> names_removed_;
};

}  // namespace ckpt
