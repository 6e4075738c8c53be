#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <initializer_list>

#include "data/batch_stream.h"

namespace ckpt::train {

/// Samples that are stored nowhere: sources of 1 to 50 tokens, and targets up to 22 tokens shorter.
class Synthetic : public RowDataset {
 public:
  /// Its samples consist of the token `word`.
  Synthetic(std::int64_t size, Token word) : size_(size), word_(word) {}

  std::int64_t size() const override { return size_; }
  Sample sample(std::int64_t row) const override {
    ++samples_read;
    return {row, Tokens(size_of(row).source, word_), Tokens(size_of(row).target, word_)};
  }
  std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const override {
    EXPECT_LE(first + count, size_);
    sizes_read += count;
    std::vector<SampleSize> result;
    for (std::int64_t row = first; row < first + count; ++row) result.push_back(size_of(row));
    return result;
  }

  mutable std::atomic<std::int64_t> sizes_read = 0;
  mutable std::atomic<std::int64_t> samples_read = 0;

 private:
  static SampleSize size_of(std::int64_t row) {
    const auto source = static_cast<std::int32_t>(row * 7919 % 50 + 1);
    return {source, std::max(1, source - static_cast<std::int32_t>(row % 23))};
  }

  std::int64_t size_;
  Token word_;
};

/// The samples of corpus k consist of the k-th word of a dictionary.
inline Split split_of(std::initializer_list<std::int64_t> sizes) {
  Split split{.name = "train", .max_size = {100, 100}};
  for (Token word = special_token_count; const std::int64_t size : sizes) {
    split.corpora.push_back({std::to_string(word), std::make_shared<Synthetic>(size, word)});
    ++word;
  }
  return split;
}

inline std::vector<std::int64_t> ids_of(const Batch& batch) {
  std::vector<std::int64_t> ids;
  for (const Sample& sample : batch.samples) ids.push_back(sample.id);
  return ids;
}

/// Of all the batches that are left.
inline std::vector<std::int64_t> ids_of(BatchStream& batches) {
  std::vector<std::int64_t> ids;
  while (!batches.done()) std::ranges::copy(ids_of(batches.next()), std::back_inserter(ids));
  return ids;
}

}  // namespace ckpt::train
