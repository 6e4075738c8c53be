#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/tokens.h"

namespace ckpt::train {

struct Sample {
  /// Its number in its dataset.
  std::int64_t id = 0;
  /// For a language model, the tokens that it reads. Empty if there are `choices`.
  Tokens source;
  /// Empty if there is none. Padding in it marks a position that is not predicted.
  Tokens target;
  /// What every translation of it starts with, such as a language token. `target` does too.
  Tokens prefix;
  /// The inputs to rank.
  std::vector<Tokens> choices;
  /// The number of a class or of a choice, or the values of a regression. Empty if there is none.
  std::vector<float> label;
  /// For a model with a part for each direction of translation: a sentence pair of each, and nothing else.
  std::vector<Sample> directions;
  /// What the decoder reads first, and what ends a hypothesis.
  Token start = eos_token;
  Token end = eos_token;
};

/// In tokens, </s> and language tokens included.
struct SampleSize {
  std::int32_t source = 0;
  std::int32_t target = 0;

  std::int32_t longer() const { return std::max(source, target); }
  auto operator<=>(const SampleSize&) const = default;
};

/// A sample's place in a Split.
struct SampleRef {
  /// The line at which it starts.
  std::int64_t row = 0;
  /// What Sample::id will be.
  std::int64_t id = 0;
  SampleSize size;
  std::int32_t corpus = 0;
  /// The tokens of its first line that belong to earlier samples.
  std::int32_t offset = 0;
};

/// Lines of text, any run of which can be made into samples without a look at the others. Any thread may
/// read.
class Dataset {
 public:
  virtual ~Dataset() = default;

  /// In lines.
  virtual std::int64_t size() const = 0;
  /// The samples that these lines make, numbered from `first`.
  virtual std::vector<SampleRef> list(std::int64_t first, std::int64_t count) const = 0;
  virtual Sample read(const SampleRef& place) const = 0;
};

/// A dataset with one sample a line.
class RowDataset : public Dataset {
 public:
  virtual std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const = 0;
  virtual Sample sample(std::int64_t row) const = 0;

  Sample read(const SampleRef& place) const final { return sample(place.row); }
  std::vector<SampleRef> list(std::int64_t first, std::int64_t count) const final {
    std::vector<SampleRef> places;
    places.reserve(count);
    for (std::int64_t row = first; const SampleSize size : sizes(first, count)) {
      places.push_back({row, row, size});
      ++row;
    }
    return places;
  }
};

/// A dataset held in memory.
class SampleList : public RowDataset {
 public:
  explicit SampleList(std::vector<Sample> samples) : samples_(std::move(samples)) {}

  std::int64_t size() const override { return std::ssize(samples_); }
  Sample sample(std::int64_t row) const override { return samples_[row]; }
  std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const override {
    std::vector<SampleSize> result;
    for (std::int64_t row = first; row < first + count; ++row)
      result.push_back({static_cast<std::int32_t>(samples_[row].source.size()),
                        static_cast<std::int32_t>(samples_[row].target.size())});
    return result;
  }

 private:
  std::vector<Sample> samples_;
};

struct Corpus {
  /// Such as `de-en`. Empty where a task has only one.
  std::string name;
  std::shared_ptr<const Dataset> dataset;
  /// The number by which messages call its first line.
  std::int64_t first_line = 1;
};

/// Samples from memory, whose ids are consecutive.
inline Corpus corpus_of(std::vector<Sample> samples, std::string name = {}) {
  const std::int64_t first_line = samples.empty() ? 1 : samples.front().id + 1;
  return {std::move(name), std::make_shared<SampleList>(std::move(samples)), first_line};
}

/// Which side of a batch's rows is padded.
struct Padding {
  bool source_left = true;
  bool target_left = false;
};

/// fairseq's tasks draw the same permutation, and use it in two ways.
enum class Shuffle {
  none,
  gather,   ///< place i takes the sample that the permutation has at i
  scatter,  ///< sample i takes the place that the permutation has at i
};

/// The flags that set the longest source and target, for messages.
struct LimitFlags {
  std::string_view source = "--max-source-positions";
  std::string_view target = "--max-target-positions";
};

/// What a task offers under a name such as `train`, for one epoch. Making one reads no sample.
struct Split {
  std::string name;
  std::vector<Corpus> corpora;
  /// Each corpus's weight in the mix. If empty, an epoch holds every sample once.
  std::vector<double> weights;
  /// Samples are shuffled, then sorted by length with ties left in place, then cut into batches.
  Shuffle shuffle = Shuffle::gather;
  bool sorts_by_length = true;
  /// The longest sample that the model takes.
  SampleSize max_size;
  LimitFlags limit_flags;
  /// So many tokens of each sample do not count against --max-tokens.
  std::int32_t uncounted_tokens = 0;
  Padding padding;
  /// Read it a window at a time, where otherwise the whole epoch is planned as fairseq plans it.
  bool is_streamed = false;
};

}  // namespace ckpt::train
