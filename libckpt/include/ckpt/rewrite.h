#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// So many bytes, for the reason that `code` names. docs/commands.md lists the codes.
struct Share {
  std::string code;
  std::int64_t bytes = 0;
};

/// What a cast does with a tensor that has finite values beyond the new dtype's range.
enum class OnOverflow { keep, clamp, error };

/// By default nothing changes.
struct RewriteOptions {
  bool drop_optimizer = false;
  /// Drop the EMA copies that the framework's loader is known not to read.
  bool drop_ema = false;
  /// Lay the EMA values over the live weights.
  bool use_ema = false;
  /// Store equal weight matrices of a state dict once, where the output's loader restores their names.
  bool tie = false;
  /// Drop the bytes of storages that no tensor reaches. Casting implies it.
  bool compact = false;
  /// Retag the storages of other devices, so that the file loads anywhere.
  bool to_cpu = false;
  /// Make it acceptable to `torch.load(weights_only=True)`.
  bool weights_only = false;

  /// For the floating weights.
  std::optional<DType> dtype;
  /// Change only how the weights are stored: leave those that the cast would not make smaller or that their
  /// loader would not widen again, and take bfloat16 where only that is exact.
  bool only_if_smaller = false;
  /// Globs of the weights not to cast, matched against paths and against state-dict names.
  std::vector<std::string> keep;
  OnOverflow on_overflow = OnOverflow::keep;

  /// Round only trained parameters, blank credentials, and refuse a model that has diverged.
  bool release = false;
  /// Remove paths and user names too.
  bool scrub = false;
  /// Drop every EMA copy, whether or not a loader reads it.
  bool drop_any_ema = false;
  /// Tie all equal weights, even where only ckpt will restore their names.
  bool tie_any = false;
};

/// What `ckpt shrink` does by default: strip, tie, compact, and store the trained parameters in 16 bits.
RewriteOptions shrink_options();
/// What `ckpt strip` does by default.
RewriteOptions strip_options();

/// The `ckpt shrink` or `ckpt strip` command line for options that started as one of the above.
std::string command_for(const RewriteOptions& options, const std::filesystem::path& input,
                        const std::filesystem::path& output);
/// `model.small.pt` for `model.pt`: beside it, or in the working folder if it lies in a model hub's cache.
std::filesystem::path small_name_for(const Source& source);

struct CastOutcome {
  DType dtype = DType::float16;
  std::uint64_t tensors = 0;
  /// The largest change of any finite value, and where it is. 0 means that the cast is lossless.
  double max_error = 0;
  std::string max_error_path;
};

class Guard;

/// Names that a step has tied to another. A format whose loaders would lose them gives them copies again.
struct Tie {
  std::vector<Value> tensors;
  /// What the step was credited with.
  Share saving;
};

/// A changed checkpoint, not yet written, and what the change amounts to.
struct Rewrite {
  Checkpoint checkpoint;
  /// The bytes of tensor data that each step saves; negative if it adds them.
  std::vector<Share> steps;
  std::optional<CastOutcome> cast;
  /// What was done, and what the result can still be used for.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  /// Knows the input's tensors, so that save() can refuse an output that lacks a weight.
  std::shared_ptr<Guard> guard;
  std::vector<Tie> ties;
  /// The user asked for tied names to be stored once, whatever reads them.
  bool wants_aliases = false;
  /// The files of a folder that the steps have removed.
  std::vector<std::string> dropped_files;
  /// The bytes of tensor data that the steps have left. Null before the first.
  std::optional<std::uint64_t> data_bytes;
  /// The files of a folder whose `json` the steps have changed, and that save() spells out anew.
  std::set<std::string> edited_json;
};

/// A copy with no change yet. Each transform takes a Rewrite and returns it, so one can follow another.
Rewrite begin_rewrite(const Checkpoint& checkpoint);
/// The same in less memory, for a checkpoint that nothing will read again: transforms change its tensors.
Rewrite take_over(const Checkpoint& checkpoint);

/// Reads only the bytes that it needs to decide: weights to compare them, or to see what a cast would do.
Rewrite rewrite(Rewrite draft, const RewriteOptions& options, Progress& progress = Progress::unwatched());
Rewrite rewrite(const Checkpoint& checkpoint, const RewriteOptions& options,
                Progress& progress = Progress::unwatched());

}  // namespace ckpt
