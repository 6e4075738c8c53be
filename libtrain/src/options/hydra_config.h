#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ckpt/value.h"

namespace ckpt::train {

/// A configuration as Hydra composes it: YAML files with their `defaults`, then overrides. It is kept flat,
/// by paths such as `optimization.lr`. A value is None, a boolean, a text or a list; flags parse the texts.
class HydraConfig {
 public:
  /// `name` is a file in `folder`, whose `.yaml` may be left out. Without one, the overrides say it all.
  HydraConfig(std::filesystem::path folder, const std::optional<std::string>& name,
              std::span<const std::string> overrides);

  std::vector<std::string> paths() const;
  /// With each `${...}` replaced. None if there is no such path. Throws for `???`.
  Value at(const std::string& path) const { return resolve(path, 0); }

 private:
  void load(const std::filesystem::path& file, const std::string& package, int depth);
  /// Takes an option of a group, such as `model: roberta`: a file if there is one, or else a name.
  void select(const std::string& group, const std::string& option, int depth);
  void apply(const std::string& override);
  void erase(const std::string& path);
  Value resolve(const std::string& path, int depth) const;
  Value interpolate(const Value& value, int depth) const;
  Value look_up(const std::string& reference, int depth) const;

  std::filesystem::path folder_;
  std::map<std::string, Value> values_;
  /// The groups whose option an override chooses.
  std::map<std::string, std::string> chosen_;
};

/// For each job of a `--multirun`, its overrides: one for each combination of the values in `key=a,b`.
std::vector<std::vector<std::string>> expand_sweep(std::span<const std::string> overrides);

}  // namespace ckpt::train
