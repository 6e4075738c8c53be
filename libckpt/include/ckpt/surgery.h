#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// The last checkpoint, without its training state, and with each floating weight replaced by the mean of
/// that weight in all of them. Sums are taken in double; dtypes, ties and integers stay as they are.
Rewrite average(std::span<const Checkpoint> checkpoints, Progress& progress = Progress::unwatched());
/// The same with sum(weight * value) / sum(weight). There is one positive weight for each checkpoint, or
/// none.
Rewrite average(std::span<const Checkpoint> checkpoints, std::span<const double> weights,
                Progress& progress = Progress::unwatched());

/// The `count` newest of a training run's numbered checkpoints, oldest first.
std::vector<std::filesystem::path> last_checkpoints(const std::filesystem::path& folder, std::size_t count);

/// The layers to keep of a stack, in their new order.
struct LayerChoice {
  /// Such as `decoder` or `model.layers`. Empty for every stack.
  std::string stack;
  std::vector<std::int64_t> layers;
};

/// Applied in the order of the fields, but that `fold` and `keep_layers` come right after `drop`.
struct EditOptions {
  /// Globs of paths or state-dict names. If there are any, the result is a state dict of only those weights.
  std::vector<std::string> extract;
  std::vector<std::string> drop;
  /// Removed from the front of weight names for as long as any of them is there.
  std::vector<std::string> strip_prefixes;
  /// A Perl-compatible pattern and its replacement, in which `\1` or `$1` is the first group.
  std::vector<std::pair<std::string, std::string>> renames;
  std::string add_prefix;
  /// A setting's name or path, and its new value as a Python literal or as bare text.
  std::vector<std::pair<std::string, std::string>> settings;
  /// Rows follow their symbols from the first to the second. edit() takes fairseq dictionaries;
  /// edit_checkpoint() takes tokenizers too, and needs only the second where the checkpoint has its own.
  std::filesystem::path old_dictionary;
  std::filesystem::path new_dictionary;
  /// Globs of the weights whose rows are the vocabulary. By default they are found by name and size.
  std::vector<std::string> vocabulary_weights;
  /// Replace pruning masks, weight norm and spectral norm by the weights that they compute.
  bool fold = false;
  std::vector<LayerChoice> keep_layers;
};

Rewrite edit(Rewrite draft, const EditOptions& options, Progress& progress = Progress::unwatched());
Rewrite edit(const Checkpoint& checkpoint, const EditOptions& options,
             Progress& progress = Progress::unwatched());

/// What is whole in a damaged checkpoint. No value is ever made up.
struct Recovery {
  Rewrite rewrite;
  /// The paths of the tensors that are missing from it.
  std::vector<std::string> lost;
};

/// Leaves out the tensors that cannot be read or that fail their checksums.
Recovery recover(Checkpoint damaged, Progress& progress = Progress::unwatched());
/// The same from a PyTorch file, which may be cut short.
Recovery recover(const std::filesystem::path& path, Progress& progress = Progress::unwatched());

}  // namespace ckpt
