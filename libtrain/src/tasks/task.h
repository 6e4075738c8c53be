#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ckpt/value.h"
#include "data/dataset.h"
#include "data/dictionary.h"
#include "options/option_group.h"

namespace ckpt::train {

enum class Side { source, target };

/// Generation, which includes predicting labels, needs no targets or labels.
enum class Purpose { training, validation, generation };

struct SplitRequest {
  std::string name;
  Purpose purpose = Purpose::validation;
  std::int64_t epoch = 1;
  /// The epoch at which this run began, before any stop and resume.
  std::int64_t first_epoch = 1;
  /// Append NAME1, NAME2 and so on, as training always does.
  bool combines = false;
  /// For a language model: each sample also reads up to this many earlier tokens, which it does not predict.
  std::int64_t context_window = 0;
  /// Stream all the folders together, where otherwise an epoch of training reads one.
  bool streams = false;
};

/// What a task's samples hold, and so which models and criteria suit it.
enum class Goal {
  translation,    ///< a source and a target
  next_tokens,    ///< a source, and a target that is one token ahead of it
  masked_tokens,  ///< a source, and a target that is padding but for the masked tokens
  labels,         ///< a source and a label
  ranking,        ///< choices and the number of the best
};

/// What a task wants predicted for a whole sample.
struct Labels {
  /// The classification head, as checkpoints name it.
  std::string head;
  /// Classes, values of a regression, or choices.
  std::int64_t count = 0;
  bool is_regression = false;
  /// Of the classes or the choices.
  std::vector<std::string> names;
};

/// One direction of a task that gives each its own encoder and decoder.
struct Direction {
  std::string source;
  std::string target;
  const Dictionary* source_dictionary = nullptr;
  const Dictionary* target_dictionary = nullptr;
};

/// What is to be learned: the vocabularies, and the samples that a data-bin gives.
class Task {
 public:
  virtual ~Task() = default;

  virtual Goal goal() const { return Goal::translation; }
  /// Empty unless the goal is labels or a ranking.
  virtual Labels labels() const { return {}; }
  /// Empty unless the model must have a part for each. The two dictionaries below are then the first one's.
  virtual std::vector<Direction> directions() const { return {}; }
  virtual const Dictionary& source_dictionary() const = 0;
  virtual const Dictionary& target_dictionary() const = 0;
  /// The longest source and target that a model must take.
  virtual SampleSize max_size() const = 0;
  /// Lowers max_size() for a translation model that takes less than it was asked to.
  virtual void limit_size(SampleSize /*limit*/) {}

  virtual Split load(const SplitRequest& request) const = 0;
  /// Sentences to translate, score or label, each ending in </s>, numbered from `first_id`. To label a pair,
  /// join its two sentences.
  virtual Split wrap_input(const std::vector<Tokens>& sentences, std::int64_t first_id) const = 0;
};

/// The shards of the data.
using Folders = std::vector<std::filesystem::path>;
using TaskFactory = std::function<std::unique_ptr<Task>(Folders)>;

/// Reads --task and its options.
TaskFactory configure_task(Options& options);

}  // namespace ckpt::train
