#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "data/dataset.h"
#include "data/token_lines.h"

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
  /// Read one after the other. Any but one may lack the pair.
  std::vector<std::filesystem::path> folders;
  std::string split;
  LanguagePair languages;
  Token source_vocabulary = 0;
  Token target_vocabulary = 0;
  bool needs_target = true;
  /// Appends SPLIT1, SPLIT2 and so on, after so many copies of SPLIT itself.
  std::optional<std::int64_t> combines_after;
  /// Longer sides are cut to this, prefix and </s> included.
  SampleSize limit{no_limit, no_limit};
  Tokens source_prefix;
  Tokens target_prefix;
  /// Whether a search must start with `target_prefix`, or has only learned to.
  bool forces_prefix = true;
  /// What stands in the place of each sentence's </s>.
  Tokens source_ending{eos_token};
  Tokens target_ending{eos_token};
  /// What the decoder reads first.
  Token start = eos_token;

  /// Adds the prefixes and endings, and applies the limit.
  Sample make_sample(std::int64_t id, const Tokens& source, const Tokens& target) const;
  /// `SPLIT.SRC-TGT.` or its reverse, whichever `folder` holds.
  std::optional<std::filesystem::path> find_files(const std::filesystem::path& folder,
                                                  const std::string& name) const;
};

/// The sentence pairs of one direction in a data-bin.
class ParallelDataset : public RowDataset {
 public:
  explicit ParallelDataset(ParallelSpec spec);

  std::int64_t size() const override { return sources_.size(); }
  std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const override;
  Sample sample(std::int64_t row) const override;

 private:
  void append(const std::filesystem::path& stem, std::int64_t copies);

  ParallelSpec spec_;
  TokenLines sources_;
  TokenLines targets_;
};

}  // namespace ckpt::train
