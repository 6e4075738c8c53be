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

enum class Purpose { training, validation, generation };

struct SplitRequest {
  std::string name;
  Purpose purpose = Purpose::validation;
  std::int64_t epoch = 1;
  /// The epoch at which this run began, before any stop and resume.
  std::int64_t first_epoch = 1;
  /// Append NAME1, NAME2 and so on, as training always does.
  bool combines = false;
};

/// What is to be learned: the vocabularies, and the samples that a data-bin gives.
class Task {
 public:
  virtual ~Task() = default;

  virtual const Dictionary& source_dictionary() const = 0;
  virtual const Dictionary& target_dictionary() const = 0;
  /// The longest source and target that a model must take.
  virtual SampleSize max_size() const = 0;

  virtual Split load(const SplitRequest& request) const = 0;
  /// Sentences to translate, each ending in </s>, numbered from `first_id`.
  virtual Split wrap_input(const std::vector<Tokens>& sentences, std::int64_t first_id) const = 0;
};

/// Opens a task on its data folders, which are the shards of the training data.
using TaskFactory = std::function<std::unique_ptr<Task>(std::vector<std::filesystem::path>)>;

/// Reads --task and its options.
TaskFactory configure_task(Options& options);

/// Reads the one operand of a command, folders with colons between them, and checks that they exist.
std::vector<std::filesystem::path> data_folders(Options& options);

}  // namespace ckpt::train
