#pragma once

#include <memory>
#include <vector>

#include "data/dataset.h"

namespace ckpt::train {

/// Zips corpora: sample N holds the Nth sentence pair of each, by length, and a shorter corpus starts again.
class RoundRobinDataset : public RowDataset {
 public:
  /// `seed` breaks ties in length. Pairs longer than `max_size` are left out of their corpus, with a warning.
  RoundRobinDataset(const std::vector<Corpus>& corpora, std::uint32_t seed, SampleSize max_size);

  std::int64_t size() const override { return size_; }
  std::vector<SampleSize> sizes(std::int64_t first, std::int64_t count) const override;
  Sample sample(std::int64_t row) const override;

 private:
  struct Sorted {
    std::shared_ptr<const Dataset> dataset;
    std::vector<SampleRef> places;

    const SampleRef& at(std::int64_t row) const { return places[row % std::ssize(places)]; }
  };

  std::vector<Sorted> corpora_;
  std::int64_t size_ = 0;
};

}  // namespace ckpt::train
