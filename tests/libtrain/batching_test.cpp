#include <array>

#include "data/batch_stream.h"
#include "data/numpy_random.h"
#include "data/survey.h"
#include "support.h"
#include "synthetic.h"

namespace ckpt::train {
namespace {

using testing::ElementsAre;

TEST(NumpyRandomNumbers, AreThoseOfRandomState) {
  EXPECT_THAT(NumpyRandom(1).choose(10, 10), ElementsAre(2, 9, 6, 4, 0, 3, 1, 7, 8, 5));
  NumpyRandom keyed = NumpyRandom::from_key(std::array<std::uint32_t, 3>{7, 2, 9});
  EXPECT_THAT(keyed.choose(3, 5), ElementsAre(2, 1, 2, 1, 1));
  EXPECT_EQ(keyed.uniform(), 0.45576770749303863);
  EXPECT_EQ(keyed.below(std::uint64_t{1} << 40), 737072300819);
}

TEST(Batches, EndAtAMultipleWhereTheLimitAllows) {
  const std::vector<std::int32_t> costs(23, 10);
  EXPECT_THAT(cut_batches(costs, {.max_tokens = 110, .size_multiple = 4}), ElementsAre(8, 16, 20, 23));
}

TEST(Batches, NeverExceedTheLimitWhenLengthsJump) {
  const std::vector<std::int32_t> costs{1, 1, 1, 1, 1, 1, 20, 1};
  EXPECT_THAT(cut_batches(costs, {.max_tokens = 20, .size_multiple = 4}), ElementsAre(4, 6, 7, 8));
}

TEST(Batches, PadSourcesOnTheLeftAndStartTheDecoderWithTheEnd) {
  const Batch batch = collate({{0, {5, 2}, {6, 7, 2}}, {1, {8, 9, 2}, {4, 2}}}, {});
  EXPECT_THAT(batch.source.tokens, ElementsAre(8, 9, 2, 1, 5, 2));
  EXPECT_THAT(batch.target.tokens, ElementsAre(4, 2, 1, 6, 7, 2));
  EXPECT_THAT(batch.decoder_input.tokens, ElementsAre(2, 4, 1, 2, 6, 7));
  EXPECT_EQ(batch.target_tokens, 5);
}

TEST(Epochs, HoldEachSampleOnceInAnOrderOfTheirOwn) {
  const auto ids_in = [](std::int64_t epoch) {
    return ids_of(*open_batches(split_of({500}), {{.max_tokens = 200}, 1, epoch, true}));
  };
  std::vector<std::int64_t> first = ids_in(1);
  EXPECT_NE(first, ids_in(2));
  std::ranges::sort(first);
  EXPECT_EQ(first.size(), 500);
  EXPECT_EQ(std::ranges::adjacent_find(first), first.end());
}

TEST(Epochs, GrowByAtMostHalfWhenResampled) {
  Split split = split_of({1000, 10, 10});
  split.weights = {1, 1, 1};
  EXPECT_THAT(epoch_shares(split, 1), ElementsAre(510, 510, 510));
}

TEST(Surveys, EstimateTenBillionSamplesFromAFew) {
  const Survey result = survey(split_of({10'000'000'000}), {{.max_tokens = 40}}, 100'000);
  EXPECT_TRUE(result.is_estimate);
  EXPECT_NEAR(static_cast<double>(result.skipped), 2e9, 5e7);
  EXPECT_NEAR(static_cast<double>(result.samples), 8e9, 5e7);
}

}  // namespace
}  // namespace ckpt::train
