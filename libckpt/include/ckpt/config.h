#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

struct Setting {
  std::string key;
  Value value;
};

/// A size of the model, as its tensors have it and as the settings claim it.
struct Dimension {
  std::string name;
  std::int64_t actual = 0;
  std::optional<std::int64_t> stored;
  /// The default of the architecture that `arch` names.
  std::optional<std::int64_t> preset;
};

/// What one update was made of. Token counts are upper bounds, since samples may be shorter.
struct Batch {
  std::optional<std::int64_t> tokens_per_sample;
  std::optional<std::int64_t> samples_per_device;
  std::optional<std::int64_t> tokens_per_device;
  /// Null if the file does not say, and then taken as 1.
  std::optional<std::int64_t> devices;
  std::optional<std::int64_t> update_freq;
  std::optional<std::int64_t> samples_per_update;
  std::optional<std::int64_t> tokens_per_update;
  /// The same arithmetic in words, a line for each step.
  std::vector<std::string> explanation;
};

struct Configuration {
  std::string layout;
  /// Where and how the settings are stored, such as `args (Namespace)`. Empty if there are none.
  std::string stored_as;
  /// The settings that matter, under their flags' names.
  std::vector<Setting> settings;
  /// Every stored value that is no tensor, under its path.
  std::vector<Setting> all;
  std::vector<Dimension> dimensions;
  std::optional<Batch> batch;
  /// Where the settings say one thing and the tensors another.
  std::vector<std::string> disagreements;
};

/// Reads metadata only.
Configuration configuration(const Checkpoint& checkpoint);

}  // namespace ckpt
