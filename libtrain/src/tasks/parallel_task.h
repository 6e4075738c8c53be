#pragma once

#include "data/parallel_dataset.h"
#include "tasks/data_folders.h"
#include "tasks/task_options.h"

namespace ckpt::train {

/// The options of every task on sentence pairs.
struct ParallelOptions {
  OptionGroup in;
  std::optional<std::string> source_language = in.text("source-lang|s", "the language to translate from");
  std::optional<std::string> target_language = in.text("target-lang|t", "the language to translate into");
  Padding padding{
      in.boolean("left-pad-source", true, "True (the default) or False: pad sources on the left"),
      in.boolean("left-pad-target", false, "True or False (the default): pad targets on the left")};
  SampleSize max_size{positions("max-source-positions", "the longest source, </s> included"),
                      positions("max-target-positions", "the longest target, </s> included")};
  bool truncates_source = in.flag("truncate-source", "cut longer sources to --max-source-positions");
  std::int32_t sample_limit = declare_sample_limit(in);
  std::int64_t primary_copies =
      in.integer("upsample-primary", 1, "copies of train beside train1, train2, ...", {-1, dimension.high});

  std::int32_t positions(std::string_view name, std::string_view help) const {
    return static_cast<std::int32_t>(in.integer(name, 1024, help, dimension));
  }
};

/// What the translation tasks share: two dictionaries, and samples made of sentence pairs.
class ParallelTask : public Task {
 public:
  const Dictionary& source_dictionary() const override { return source_dictionary_; }
  const Dictionary& target_dictionary() const override { return target_dictionary_; }
  SampleSize max_size() const override { return options_.max_size; }
  void limit_size(SampleSize limit) override;

 protected:
  ParallelTask(ParallelOptions options, Folders folders)
      : options_(std::move(options)), folders_(std::move(folders)) {}

  std::filesystem::path dictionary_path(const std::string& language) const;
  Dictionary read_dictionary(const std::string& language, Side side) const;
  /// Adds no prefix.
  ParallelSpec plain_spec(const LanguagePair& languages, const SplitRequest& request) const;
  Split empty_split(const SplitRequest& request) const;
  Split split_of_sentences(const ParallelSpec& spec, const std::vector<Tokens>& sentences,
                           std::int64_t first_id) const;

  ParallelOptions options_;
  Folders folders_;
  Dictionary source_dictionary_;
  Dictionary target_dictionary_;
};

}  // namespace ckpt::train
