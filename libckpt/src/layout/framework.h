#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "ckpt/rewrite.h"

namespace ckpt {

struct RecordSource;
struct TrainingRecord;

/// What a framework's loader does with the copy that an EMA adds to its checkpoints.
enum class EmaUse : std::uint8_t {
  unknown,
  /// It reads the live weights, and only resuming needs the average.
  ignored,
  /// It reads the average in preference to the live weights.
  preferred,
  /// The weights are the average, and the copy holds the live ones, which only resuming needs.
  swapped,
};

/// What stripping leaves under the optimizer's key, since some loaders look that key up.
enum class Vacancy : std::uint8_t { no_key, none, empty_list };

/// A weight's place among tied embeddings. A loader that ties them restores a name from any of a later kind.
enum class TiedAs : std::uint8_t { never, head, embedding, shared };

/// What ckpt knows about the checkpoints of one framework. Lists are separated by spaces.
struct Framework {
  /// As reports give it under `layout`.
  std::string_view name;
  bool (*matches)(const Checkpoint&) = nullptr;

  /// Paths, of which the first that holds tensors has the weights. With none, the root has.
  std::string_view weights;
  std::string_view optimizer;
  /// Paths that hold no part of the model, whatever they look like.
  std::string_view bookkeeping;
  /// The key of text that is a part of the model, such as a vocabulary, and is never blanked.
  std::string_view verbatim;

  /// Paths, of which the first that holds a number has the count of updates, the epoch or the metric.
  /// By default they are the whole keys that hand-written training loops use.
  std::string_view step = "global_step step steps iteration iter_num iter num_updates";
  std::string_view epoch = "epoch";
  std::string_view metric =
      "val_loss valid_loss validation_loss eval_loss val_acc val_accuracy valid_acc val_metric val_score "
      "metric score accuracy acc loss";
  /// Reads what no path can give: the metric's direction, the run's best, and the names of its saves.
  void (*read_record)(const RecordSource&, TrainingRecord&) = nullptr;

  /// Paths, the one that holds the average first.
  std::string_view ema;
  EmaUse ema_use = EmaUse::unknown;

  Vacancy optimizer_vacancy = Vacancy::no_key;
  /// What it makes of a checkpoint with no optimizer state. Empty if it is not known to resume from any.
  std::string_view without_optimizer;

  /// Its loader converts a pickled module to float32, so that the stored dtype is not the one that runs.
  bool widens_modules = false;
  /// Its loader takes the dtype from config.json, or else from the weights.
  bool loads_stored_dtype = false;
  /// Null if its loader copies each name into a parameter of its own, so that any tie is harmless.
  TiedAs (*tied_as)(const Value& config, std::string_view name) = nullptr;

  /// File names in a folder, in the order in which its loader looks for them.
  std::string_view weights_files;
  /// Globs of file names.
  std::string_view optimizer_files;
  std::string_view state_files;
  /// What else it writes into the folder of each save.
  std::string_view saved_files;

  /// True of a file that holds only one rank's part of the weights.
  bool (*is_rank_file)(const Checkpoint&) = nullptr;
  /// One-element buffers whose values mean nothing, and those that only tell the loader a version.
  bool (*is_placeholder)(std::string_view name) = nullptr;
  bool (*is_version)(std::string_view name) = nullptr;
  /// Today's name of a weight that older versions saved under another.
  std::string (*current_name)(std::string_view name) = nullptr;
  /// Its settings as one flat dict of today's flags.
  Dict (*flags)(const Value& root) = nullptr;
  /// Gives its settings a form that both `weights_only=True` and its loader accept.
  void (*make_settings_plain)(Rewrite& draft) = nullptr;
  /// Its loader resolves `${...}` in plain settings.
  bool resolves_references = false;
  /// It stores 16-bit weights as float32.
  bool widens_on_saving = false;
};

std::span<const Framework> all_frameworks();

/// The first that matches, or else one with no name, of which nothing is known.
const Framework& framework_of(const Checkpoint& checkpoint);

}  // namespace ckpt
