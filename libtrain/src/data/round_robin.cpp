#include "data/round_robin.h"

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "data/numpy_random.h"
#include "host/messages.h"

namespace ckpt::train {

RoundRobinDataset::RoundRobinDataset(const std::vector<Corpus>& corpora, std::uint32_t seed,
                                     SampleSize max_size) {
  NumpyRandom random(seed);
  for (const Corpus& corpus : corpora) {
    std::vector<SampleRef> places = corpus.dataset->list(0, corpus.dataset->size());
    random.shuffle(places);
    std::ranges::stable_sort(places, {}, &SampleRef::size);
    const std::size_t skipped = std::erase_if(places, [&](const SampleRef& place) {
      return place.size.source > max_size.source || place.size.target > max_size.target;
    });
    if (places.empty()) throw Error(corpus.name + " has no sentence pair that the model takes");
    if (skipped > 0)
      warn("{}: skipping {} beyond --max-source-positions or --max-target-positions", corpus.name,
           format_count(skipped, "sample"));
    size_ = std::max(size_, std::ssize(places));
    corpora_.push_back({corpus.dataset, std::move(places)});
  }
}

std::vector<SampleSize> RoundRobinDataset::sizes(std::int64_t first, std::int64_t count) const {
  std::vector<SampleSize> result(count);
  for (std::int64_t row = first; SampleSize& size : result) {
    for (const Sorted& corpus : corpora_) {
      const SampleSize own = corpus.at(row).size;
      size = {std::max(size.source, own.source), std::max(size.target, own.target)};
    }
    ++row;
  }
  return result;
}

Sample RoundRobinDataset::sample(std::int64_t row) const {
  Sample zipped{.id = row};
  for (const Sorted& corpus : corpora_) zipped.directions.push_back(corpus.dataset->read(corpus.at(row)));
  return zipped;
}

}  // namespace ckpt::train
