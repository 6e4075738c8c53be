#pragma once

#include <map>
#include <memory>
#include <vector>

#include "data/labels.h"
#include "data/sentence_layout.h"

namespace ckpt::train {

/// The labels that go with each file of input0.
using LabelFiles = std::map<const TokenFile*, std::unique_ptr<LabelFile>>;

/// Samples to label or to rank.
class SentenceDataset : public RowDataset {
 public:
  /// `inputs` are input0, input1, ... Throws unless they have as many lines.
  SentenceDataset(std::vector<TokenLines> inputs, LabelFiles labels, const SentenceLayout& layout);

  std::int64_t size() const override { return inputs_.front().size(); }
  /// Also checks the labels, so that a bad one shows before training starts.
  std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const override;
  Sample sample(std::int64_t row) const override;

 private:
  std::vector<float> read_labels(std::int64_t first, std::int64_t count) const;

  std::vector<TokenLines> inputs_;
  LabelFiles labels_;
  SentenceLayout layout_;
};

}  // namespace ckpt::train
