#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <string>

#include "data/dataset.h"
#include "data/token_file.h"

namespace ckpt::train {

struct LanguagePair {
  std::string source;
  std::string target;

  /// Null unless `name` is of the form `de-en`.
  static std::optional<LanguagePair> named(std::string_view name);
  std::string name() const { return source + '-' + target; }
};

/// Where sentence pairs are, and how they become samples.
struct ParallelSpec {
  std::filesystem::path folder;
  std::string split;
  LanguagePair languages;
  Token source_vocabulary = 0;
  Token target_vocabulary = 0;
  bool needs_target = true;
  /// Appends SPLIT1, SPLIT2 and so on, after so many copies of SPLIT itself.
  std::optional<std::int64_t> combines_after;
  /// Cuts longer sources to this length, prefix and </s> included.
  std::optional<std::int32_t> source_limit;
  Tokens source_prefix;
  Tokens target_prefix;

  /// Adds the prefixes and applies the limit.
  Sample make_sample(std::int64_t id, const Tokens& source, const Tokens& target) const;
  /// `SPLIT.SRC-TGT.` or its reverse, whichever `folder` holds.
  std::optional<std::filesystem::path> find_files(const std::string& name) const;
};

/// The sentence pairs of one direction in a data-bin.
class ParallelDataset : public Dataset {
 public:
  explicit ParallelDataset(ParallelSpec spec);

  std::int64_t size() const override { return size_; }
  std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const override;
  Sample sample(std::int64_t row) const override;

 private:
  struct Part {
    Part(const std::filesystem::path& stem, const ParallelSpec& spec, std::int64_t times);

    TokenFile source;
    std::optional<TokenFile> target;
    std::int64_t copies;
  };

  /// The part that holds a row, and the row within it.
  std::pair<const Part&, std::int64_t> locate(std::int64_t row) const;

  ParallelSpec spec_;
  std::deque<Part> parts_;
  std::int64_t size_ = 0;
};

}  // namespace ckpt::train
