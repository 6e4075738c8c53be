#pragma once

#include "data/token_blocks.h"
#include "tasks/data_folders.h"
#include "tasks/task_options.h"

namespace ckpt::train {

/// The options of every task on running text.
struct RunningTextOptions {
  OptionGroup in;
  std::string break_mode = in.choice("sample-break-mode", "none", {"none", "complete", "complete_doc", "eos"},
                                     "where a sample may end");
  std::int32_t tokens_per_sample = static_cast<std::int32_t>(
      in.integer("tokens-per-sample", 1024, "the length of a sample: one row of a batch", dimension));
  ShortenOptions shortening{in};
  std::int32_t sample_limit = declare_sample_limit(in);
};

/// What the language models' tasks share: one dictionary, and samples that are blocks of text.
class BlockTask : public Task {
 public:
  const Dictionary& source_dictionary() const final { return dictionary_; }
  const Dictionary& target_dictionary() const final { return dictionary_; }
  SampleSize max_size() const final { return {positions_, positions_}; }

 protected:
  BlockTask(RunningTextOptions options, Folders folders, std::int64_t positions);

  TokenLines open_lines(const SplitRequest& request) const;
  /// Blocks of `size` tokens, or fewer for the sake of --max-sample-tokens.
  BlockSpec block_spec(const SplitRequest& request, std::int32_t size, bool adds_bos) const;
  Split split_of(const SplitRequest& request, Corpus corpus, std::string_view limit_flag) const;

  RunningTextOptions options_;
  Folders folders_;
  std::int32_t positions_;
  Dictionary dictionary_;
};

}  // namespace ckpt::train
