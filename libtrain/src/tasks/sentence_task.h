#pragma once

#include "data/sentence_dataset.h"
#include "tasks/data_folders.h"
#include "tasks/task_options.h"

namespace ckpt::train {

/// The options of the tasks that judge whole sentences.
struct SentenceOptions {
  OptionGroup in;
  std::optional<std::int64_t> count =
      in.inheriting(Inheritance::never)
          .integer("num-classes", "classes, values or choices; default: as the data has", {1, 1 << 24});
  std::optional<std::int64_t> init_token =
      in.integer("init-token", "the token that starts each sample; 0 for RoBERTa", at_least(0));
  std::optional<std::int64_t> separator_token =
      in.integer("separator-token", "the token between two inputs; 2 for RoBERTa", at_least(0));
  bool keeps_order = in.flag("no-shuffle", "make batches of neighbouring lines");
  std::int32_t max_positions =
      static_cast<std::int32_t>(in.integer("max-positions", 512, "the longest sample", dimension));
  ShortenOptions shortening{in};
  std::int32_t sample_limit = declare_sample_limit(in);

  /// Declares the name of the head, which fairseq stores with the criterion.
  std::string head_name(std::string_view flag) const {
    return in.stored_in("criterion").text(flag, "sentence_classification_head", "the head to train or use");
  }
};

/// What labelling and ranking share: the folders input0, input1, ... and label.
class SentenceTask : public Task {
 public:
  Labels labels() const final { return labels_; }
  const Dictionary& source_dictionary() const final { return dictionary_; }
  const Dictionary& target_dictionary() const final { return dictionary_; }
  SampleSize max_size() const final { return {options_.max_positions, options_.max_positions}; }
  Split load(const SplitRequest& request) const final;

 protected:
  SentenceTask(SentenceOptions options, Folders folders);

  static std::string input_name(std::int64_t index) { return "input" + std::to_string(index); }
  /// Settles on the count that `source` gives. Throws if --num-classes contradicts it.
  void set_count(std::int64_t count, const std::filesystem::path& source, std::string_view what);
  Split split_of(const SplitRequest& request, Corpus corpus) const;
  SentenceLayout layout_for(const SplitRequest& request) const;

  virtual std::int64_t input_count(const SplitPart& part) const = 0;
  /// Where the labels of a part are, if it has any.
  virtual std::filesystem::path label_path(const SplitPart& part) const;
  virtual std::unique_ptr<LabelFile> open_labels(const SplitPart& part, const TokenFile& lines) const = 0;

  SentenceOptions options_;
  Folders folders_;
  Dictionary dictionary_;
  SentenceLayout layout_;
  Labels labels_;

 private:
  /// All inputs of all folders share it.
  std::filesystem::path dictionary_path() const;
};

}  // namespace ckpt::train
