#pragma once

#include "runs/member.h"

namespace ckpt {

/// A run as it was found: which of its members are saves, in what order, and how good they are.
struct Series {
  std::string path;
  /// The saves, oldest first, and then the rest.
  std::vector<Member> members;
  std::string metric;
  std::optional<bool> maximize;
  /// One save of each position that has a finite score, best first. Empty if the direction is not known.
  std::vector<std::size_t> ranking;
  /// The saves that the framework itself calls best, the one by `metric` first.
  std::vector<std::size_t> recorded_best;
  std::optional<std::size_t> best;
  std::optional<std::size_t> last;
  /// Why the positions are only a guess from the names.
  std::optional<Error> unordered;
  /// What shows that the saves are of two runs, if anything does.
  std::optional<std::string> sign_of_two_runs;
  /// Why scores do not tell which is best.
  std::optional<Error> undirected;
  bool is_cache = false;
};

/// Splits the checkpoints that lie in one folder into runs, and says which are their saves.
std::vector<Series> group_into_series(const std::string& folder, std::vector<Member> members,
                                      const RunOptions& options);

/// Sorts the members, and gives the saves their positions.
void put_in_order(Series& series, RunOrder order);

/// Finds the metric, the best and the last of a series that is in order.
void rank(Series& series, const RunOptions& options);

}  // namespace ckpt
