#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "data/tokens.h"

namespace ckpt::train {

struct Sample {
  /// Its row in its dataset.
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
};

/// In tokens, </s> and language tokens included.
struct SampleSize {
  std::int32_t source = 0;
  std::int32_t target = 0;

  std::int32_t longer() const { return std::max(source, target); }
  auto operator<=>(const SampleSize&) const = default;
};

/// Samples by row. Any thread may read them.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;
  virtual std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const = 0;
  virtual Sample sample(std::int64_t row) const = 0;
};

/// A dataset held in memory.
class SampleList : public Dataset {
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
  /// Such as `de-en`.
  std::string name;
  std::shared_ptr<const Dataset> dataset;
};

/// Which side of a batch's rows is padded.
struct Padding {
  bool source_left = true;
  bool target_left = false;
};

/// What a task offers under a name such as `train`, for one epoch. Making one reads no sample.
struct Split {
  std::string name;
  std::vector<Corpus> corpora;
  /// Each corpus's weight in the mix. If empty, an epoch holds every sample once.
  std::vector<double> weights;
  /// Whether samples of equal length come in a random order.
  bool shuffles_ties = true;
  /// The longest sample that the model takes.
  SampleSize max_size;
  Padding padding;
};

}  // namespace ckpt::train
