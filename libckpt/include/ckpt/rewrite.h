#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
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
  bool drop_ema = false;
  /// Lay the EMA values over the live weights.
  bool use_ema = false;
  /// Store equal weight matrices of a state dict once.
  bool tie = false;
  /// Drop the bytes of storages that no tensor reaches. Casting implies it.
  bool compact = false;
  /// Retag the storages of other devices, so that the file loads anywhere.
  bool to_cpu = false;
  /// Make it acceptable to `torch.load(weights_only=True)`.
  bool weights_only = false;

  /// For the floating weights.
  std::optional<DType> dtype;
  /// Leave alone the weights that the cast would not make smaller.
  bool only_if_smaller = false;
  /// Globs of the weights not to cast, matched against paths and against state-dict names.
  std::vector<std::string> keep;
  OnOverflow on_overflow = OnOverflow::keep;
};

/// What `ckpt shrink` does by default: strip, tie, compact, and cast what is wider than 16 bits to fp16.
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

/// A changed checkpoint, not yet written, and what the change amounts to.
struct Rewrite {
  Checkpoint checkpoint;
  /// The bytes of tensor data that each step saves; negative if it adds them.
  std::vector<Share> steps;
  std::optional<CastOutcome> cast;
  /// What was done, and what the result can still be used for.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// Reads only the bytes that it needs to decide: weights to compare them, or to see what a cast would do.
Rewrite rewrite(const Checkpoint& checkpoint, const RewriteOptions& options,
                Progress& progress = Progress::unwatched());

}  // namespace ckpt
