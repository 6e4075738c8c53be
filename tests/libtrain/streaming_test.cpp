#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "data/permutation.h"
#include "data/read_ahead.h"
#include "data/streamed_batches.h"
#include "data/survey.h"
#include "support.h"
#include "synthetic.h"

namespace ckpt::train {
namespace {

using testing::HasSubstr;
using Ids = std::vector<std::int64_t>;

/// Two windows.
constexpr std::int64_t several = window_samples + 12'345;
constexpr std::int64_t huge = 10'000'000'000;
const PassOptions training{{.max_tokens = 4000}, 1, 1, true, true};

Split streamed(std::initializer_list<std::int64_t> sizes) {
  Split split = split_of(sizes);
  split.is_streamed = true;
  return split;
}

const Synthetic& source_of(const Split& split) {
  return dynamic_cast<const Synthetic&>(*split.corpora.front().dataset);
}

PassOptions for_rank(std::int64_t rank, std::int64_t ranks) {
  PassOptions options = training;
  options.rank = rank;
  options.ranks = ranks;
  return options;
}

Ids numbers_below(std::int64_t size) {
  Ids ids(size);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

/// What is written to standard error meanwhile.
std::string messages_of(const std::function<void()>& work) {
  testing::internal::CaptureStderr();
  work();
  return testing::internal::GetCapturedStderr();
}

/// The bookmark that lies so many batches before the end of the first window.
Bookmark near_second_window(const Split& split, std::int64_t batches) {
  Bookmark bookmark = StreamedBatches(split, training).bookmark();
  bookmark.batches = bookmark.cursor.at(2) = Windows(split, training).plan(0).size() - batches;
  return bookmark;
}

struct Area {
  double real = 0;
  double padded = 0;

  void add(const EpochPlan& plan) {
    for (std::size_t index = 0; index < plan.batch_ends.size(); ++index) {
      SampleSize longest;
      for (const SampleRef& sample : plan.batch(index)) {
        longest = {std::max(longest.source, sample.size.source),
                   std::max(longest.target, sample.size.target)};
        real += sample.size.source + sample.size.target;
      }
      padded += static_cast<double>(plan.batch(index).size() * (longest.source + longest.target));
    }
  }
  double padding() const { return 1 - real / padded; }
};

TEST(Permutations, HoldEachNumberOnceAtAnySize) {
  for (const std::int64_t size : {1, 2, 3, 4, 5, 16, 17, 1000}) {
    std::set<std::int64_t> seen;
    for (std::int64_t index = 0; index < size; ++index) seen.insert(permuted(index, size, 7));
    EXPECT_EQ(Ids(seen.begin(), seen.end()), numbers_below(size));
  }
}

TEST(StreamedEpochs, HoldEachSampleOfEachCorpusOnce) {
  const Ids sizes{several, 1000, 0, 1};
  const auto batches = open_batches(streamed({several, 1000, 0, 1}), training);
  std::vector<Ids> seen(sizes.size());
  while (!batches->done()) {
    EXPECT_LT(batches->position(), batches->size());
    for (const Sample& sample : batches->next().samples)
      seen.at(sample.source.front() - special_token_count).push_back(sample.id);
  }
  EXPECT_EQ(batches->position(), batches->size());
  for (std::size_t corpus = 0; corpus < sizes.size(); ++corpus) {
    std::ranges::sort(seen[corpus]);
    EXPECT_EQ(seen[corpus], numbers_below(sizes[corpus]));
  }
}

TEST(StreamedEpochs, HaveAnOrderThatTheSeedAndTheEpochDecide) {
  const auto ids = [](std::int64_t seed, std::int64_t epoch) {
    return ids_of(*open_batches(streamed({2000}), {training.limits, seed, epoch, true}));
  };
  EXPECT_EQ(ids(1, 1), ids(1, 1));
  EXPECT_NE(ids(1, 1), ids(2, 1));
  EXPECT_NE(ids(1, 1), ids(1, 2));
}

TEST(StreamedEpochs, KeepTheOrderOfLinesThatAreNotToBeShuffled) {
  Split split = streamed({2000});
  split.shuffle = Shuffle::none;
  split.sorts_by_length = false;
  EXPECT_EQ(ids_of(*open_batches(split, {{.max_sentences = 1}})), numbers_below(2000));
}

TEST(StreamedEpochs, DrawEveryLineOfAnUndersampledCorpusInTime) {
  Split split = streamed({1000, 100, 100, 100, 100, 100});
  split.weights.assign(6, 1);
  std::set<std::int64_t> seen;
  for (std::int64_t epoch = 1; epoch <= 30; ++epoch)
    for (const Window window = Windows(split, {training.limits, 1, epoch}).plan(0);
         const SampleRef& sample : window.plan.samples)
      if (sample.corpus == 0) seen.insert(sample.row);
  EXPECT_EQ(seen.size(), 1000);
}

TEST(Windows, EachHoldTheSharesOfTheTemperatureFormula) {
  Split split = streamed({huge, 30'000'000, 500});
  for (const Corpus& corpus : split.corpora)
    split.weights.push_back(std::pow(corpus.dataset->size(), 1 / 5.0));
  const double total = std::reduce(split.weights.begin(), split.weights.end());

  const Windows windows(split, training);
  for (const std::int64_t index : {std::int64_t{0}, windows.size() - 1}) {
    const std::vector<SampleRef> samples = windows.plan(index).plan.samples;
    for (int corpus = 0; corpus < 3; ++corpus) {
      const double expected = split.weights[corpus] / total * static_cast<double>(samples.size());
      EXPECT_NEAR(static_cast<double>(std::ranges::count(samples, corpus, &SampleRef::corpus)), expected,
                  0.01 * expected);
    }
  }
}

TEST(Windows, PadWithinFivePointsOfTheFullySortedOrder) {
  const Split split = streamed({4 * window_samples});
  Area sorted;
  sorted.add(plan_epoch(split, training.limits, 1, 1));
  Area windowed;
  const Windows windows(split, training);
  for (std::int64_t index = 0; index < windows.size(); ++index) windowed.add(windows.plan(index).plan);
  EXPECT_EQ(windowed.real, sorted.real);
  EXPECT_LT(windowed.padding(), sorted.padding() + 0.05);
  RecordProperty("windowed", std::to_string(windowed.padding()));
  RecordProperty("sorted", std::to_string(sorted.padding()));
}

TEST(Windows, ComeFromAllOverTenBillionLines) {
  const Split split = streamed({huge});
  std::map<std::int64_t, int> by_billion;
  for (const Window window = Windows(split, training).plan(0); const SampleRef& sample : window.plan.samples)
    ++by_billion[sample.row / 1'000'000'000];
  ASSERT_EQ(by_billion.size(), 10);
  for (const auto& [billion, count] : by_billion)
    EXPECT_NEAR(count, 0.1 * window_samples, 0.04 * window_samples);
}

TEST(Streams, AreSurveyedOpenedAndResumedFromAFewWindowsAtAnySize) {
  const Split split = streamed({huge});
  EXPECT_NEAR(static_cast<double>(survey(split, training).samples), 1e10, 1e6);
  EXPECT_LT(survey(split, training).plan_bytes, 32 << 20);

  StreamedBatches batches(split, training);
  Bookmark late = batches.bookmark();
  late.cursor.at(1) = late.cursor.at(0) - 1;
  batches.resume(late);
  EXPECT_EQ(source_of(split).samples_read, 0);
  const Ids ids = ids_of(batches.next());
  EXPECT_GT(std::ranges::max(ids), std::int64_t{1} << 32);
  EXPECT_LT(source_of(split).sizes_read, 5 * window_samples);
}

TEST(Streams, ResumeExactlyOnEitherSideOfAWindowsEnd) {
  const Split split = streamed({several});
  const auto unbroken = open_batches(split, training);
  unbroken->resume(near_second_window(split, 2));
  std::vector<Bookmark> bookmarks;
  std::vector<Ids> expected;
  for (int step = 0; step < 6; ++step) {
    bookmarks.push_back(unbroken->bookmark());
    expected.push_back(ids_of(unbroken->next()));
  }
  EXPECT_EQ(bookmarks.back().cursor.at(1), 1);

  for (std::size_t stop = 0; stop < 4; ++stop) {
    const auto resumed = open_batches(split, training);
    EXPECT_EQ(messages_of([&] { resumed->resume(bookmarks[stop]); }), "");
    for (std::size_t step = stop; step < expected.size(); ++step) {
      EXPECT_EQ(resumed->bookmark(), bookmarks[step]);
      EXPECT_EQ(ids_of(resumed->next()), expected[step]);
    }
  }
}

TEST(Streams, DealTheBatchesOfOneRankToThreeAndEachReadsOnlyItsOwn) {
  const Split whole = streamed({several});
  const Bookmark start = near_second_window(whole, 5);
  StreamedBatches alone(whole, training);
  alone.resume(start);
  std::vector<Ids> expected;
  while (!alone.done()) expected.push_back(ids_of(alone.next()));
  ASSERT_NE(expected.size() % 3, 0) << "the last round is to be short";
  expected.resize(expected.size() + 3 - expected.size() % 3);

  for (int rank = 0; rank < 3; ++rank) {
    const Split split = streamed({several});
    StreamedBatches batches(split, for_rank(rank, 3));
    batches.resume(start);
    std::int64_t taken = 0;
    for (std::size_t turn = rank; turn < expected.size(); turn += 3) {
      ASSERT_FALSE(batches.done());
      ASSERT_EQ(ids_of(batches.next()), expected[turn]);
      taken += std::ssize(expected[turn]);
    }
    EXPECT_TRUE(batches.done());
    EXPECT_EQ(batches.bookmark(), alone.bookmark());
    EXPECT_EQ(source_of(split).samples_read, taken);
  }
}

TEST(Streams, ResumeOnAnotherNumberOfRanksAsPlannedPassesDo) {
  for (const Split& split : {streamed({3000}), split_of({3000})}) {
    const auto alone = open_batches(split, training);
    for (int step = 0; step < 5; ++step) alone->next();
    const auto first_of_two = open_batches(split, for_rank(0, 2));
    for (int step = 0; step < 2; ++step) first_of_two->next();
    const auto second_of_three = open_batches(split, for_rank(1, 3));
    second_of_three->resume(first_of_two->bookmark());
    EXPECT_EQ(ids_of(second_of_three->next()), ids_of(alone->next()));
  }
}

TEST(Streams, GoOnFromAsFarIntoDataThatHasChangedAndSaySo) {
  Bookmark halfway = StreamedBatches(streamed({4 * window_samples}), training).bookmark();
  halfway.cursor.at(1) = 2;
  StreamedBatches doubled(streamed({8 * window_samples}), training);
  EXPECT_THAT(messages_of([&] { doubled.resume(halfway); }), HasSubstr("have changed since the checkpoint"));
  EXPECT_EQ(doubled.bookmark().cursor.at(1), 4);
}

TEST(Streams, TakeANonsensicalCursorForNone) {
  StreamedBatches batches(streamed({1000}), training);
  for (const Ids& cursor : {Ids{1}, Ids{0, 0, 0, 0}, Ids{1, 2, 0, 0}, Ids{1, 0, -1, 0}}) {
    EXPECT_THAT(messages_of([&] { batches.resume({3, cursor}); }), HasSubstr("not streamed"));
    EXPECT_EQ(ids_of(batches).size(), 1000);
  }
}

TEST(Streams, AreRefusedIfAWholeWindowIsTooLong) {
  Split split = streamed({huge});
  split.max_size = {0, 0};
  EXPECT_THAT(error_of([&] { open_batches(split, training); }), HasSubstr("That leaves no sample"));
}

TEST(ReadingAhead, GivesEveryBatchBeforeAFaultAndThenItsError) {
  struct Faulty : Synthetic {
    using Synthetic::Synthetic;
    Sample sample(std::int64_t row) const override {
      if (row == 5) throw Error("row 5 is damaged");
      return Synthetic::sample(row);
    }
  };
  const Split split{.corpora = {{"", std::make_shared<Faulty>(10, special_token_count)}},
                    .shuffle = Shuffle::none,
                    .sorts_by_length = false,
                    .max_size = {100, 100}};
  const auto batches = read_ahead(open_batches(split, {{.max_sentences = 1}}));
  for (std::int64_t row = 0; row < 5; ++row) EXPECT_EQ(ids_of(batches->next()), Ids{row});
  EXPECT_EQ(error_of([&] { batches->next(); }), "row 5 is damaged");
  batches->resume({6});
  EXPECT_EQ(ids_of(*batches), (Ids{6, 7, 8, 9}));
}

}  // namespace
}  // namespace ckpt::train
