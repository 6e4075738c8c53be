#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "data/dictionary.h"

namespace ckpt::train {

/// What one run of preprocess changes in a data-bin. It all happens in one step, or not at all.
/// Names are relative to the folder.
class DataBinOutput {
 public:
  DataBinOutput(std::filesystem::path folder, bool replaces_dictionaries)
      : folder_(std::move(folder)), replaces_dictionaries_(replaces_dictionaries) {}

  /// Makes `commit` throw if this file is not then as it is now.
  void watch_input(const std::filesystem::path& path);

  /// With its tokenizer. Throws if a different dictionary is there and may not be replaced. If it may, the
  /// splits that it numbered go with it.
  void add_dictionary(const std::filesystem::path& name, const Dictionary& dictionary);
  /// Announces a file that `fill` will write.
  void add_file(const std::filesystem::path& name) { names_.push_back(name); }
  /// The same for PREFIX.bin and PREFIX.idx.
  void add_tokens(const std::filesystem::path& prefix);
  /// Removes a file, unless it is written anew.
  void drop(const std::filesystem::path& name) { dropped_.insert(name); }

  /// `fill` is given the hidden folder in which to write what was announced.
  void commit(const std::function<void(const std::filesystem::path&)>& fill);

 private:
  void drop_splits_of(const std::filesystem::path& dictionary);

  std::filesystem::path folder_;
  bool replaces_dictionaries_;
  std::vector<std::pair<std::filesystem::path, std::uint64_t>> input_stamps_;
  FileContents small_files_;
  std::vector<std::string> names_;
  std::set<std::string> dropped_;
  /// Those of `dropped_` that the user may miss.
  std::set<std::string> outdated_;
};

}  // namespace ckpt::train
