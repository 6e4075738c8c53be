#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/shortening.h"
#include "tasks/task.h"

namespace ckpt::train {

using Folders = std::vector<std::filesystem::path>;

/// Declares --max-sample-tokens.
std::int32_t declare_sample_limit(const OptionGroup& in);

struct ShortenOptions {
  OptionGroup in;
  std::string method = in.choice("shorten-method", "none", {"none", "truncate", "random_crop"},
                                 "what to do with a line that is too long");
  std::string splits = in.text("shorten-data-split-list", "", "shorten only these splits, with commas");

  void report_idle() const {
    in.options().report_idle(method == "none", "without --shorten-method", {"shorten-data-split-list"});
  }
  Shortening for_split(const SplitRequest& request, std::int32_t limit, std::int64_t epoch) const;
};

/// What seeds masks and crops: --seed, but to score a checkpoint the seed that it was trained with.
std::int64_t noise_seed(const Options& options, const SplitRequest& request);

/// Training reads the folders in turn, or streams them all. Everything else reads the first.
Folders folders_to_read(const Folders& folders, const SplitRequest& request);

/// The first of these dictionaries that exists, or else the first. Throws if another has other symbols.
std::filesystem::path agreed_dictionary(const std::vector<std::filesystem::path>& paths);
/// The same, for the file of one name in each folder.
std::filesystem::path agreed_dictionary(const Folders& folders, const std::filesystem::path& name);

/// A file of a split, such as `train1` of a folder.
struct SplitPart {
  std::filesystem::path folder;
  std::string name;
};

/// The parts that a request reads, by what lies in `subfolder` of each folder. Throws if there is none.
std::vector<SplitPart> find_parts(const Folders& folders, const std::string& subfolder,
                                  const SplitRequest& request);

/// Samples from memory, whose ids are consecutive.
Corpus corpus_of(std::vector<Sample> samples, std::string name = {});

}  // namespace ckpt::train
