#include "optim/loss_scaler.h"
#include "optim/schedule.h"
#include "support.h"

namespace ckpt::train {
namespace {

using testing::HasSubstr;

std::unique_ptr<Schedule> schedule_for(const std::vector<std::string>& arguments,
                                       const ScheduleContext& context) {
  Options options = options_with(arguments, configure_schedule);
  return configure_schedule(options)(context);
}

LossScaler scaler_for(const std::vector<std::string>& arguments) {
  const auto read = [](Options& options) { return LossScaleOptions{{options, "", ""}}; };
  Options options = options_with(arguments, read);
  return {read(options), 1};
}

TEST(Schedules, CosineReadsTheFlagsOfOldFairseqWithTheirOldMeanings) {
  const auto schedule =
      schedule_for({"--lr-scheduler", "cosine", "--max-lr", "1", "--min-lr", "1e-9"}, {{0.2}, 100});
  EXPECT_DOUBLE_EQ(schedule->rate(0, 1), 1);
  EXPECT_DOUBLE_EQ(schedule->rate(50, 1), 0.6);
}

TEST(Schedules, PlateauSitsOutItsPatienceAcrossARestore) {
  const std::vector<std::string> flags{"--lr-scheduler", "reduce_lr_on_plateau", "--lr-patience", "1"};
  const auto first = schedule_for(flags, {{1}});
  first->observe(5, 10);
  first->observe(5, 20);
  EXPECT_EQ(first->rate(20, 3), 1);

  const auto second = schedule_for(flags, {{1}});
  second->restore(first->state(), first->rate(20, 3));
  second->observe(5, 30);
  EXPECT_DOUBLE_EQ(second->rate(30, 4), 0.1);
}

TEST(Schedules, PlateauFollowsAScoreThatShouldRise) {
  const auto schedule = schedule_for({"--lr-scheduler", "reduce_lr_on_plateau"}, {{1}, 0, true});
  schedule->observe(20, 10);
  schedule->observe(21, 20);
  EXPECT_EQ(schedule->rate(20, 3), 1);
  schedule->observe(19, 30);
  EXPECT_DOUBLE_EQ(schedule->rate(30, 4), 0.1);
}

TEST(LossScale, HalvesOnOverflowAndDoublesAfterACleanWindow) {
  LossScaler scaler = scaler_for({"--fp16-scale-window", "2"});
  scaler.note_clean_update();
  scaler.note_overflow();
  scaler.note_clean_update();
  EXPECT_EQ(scaler.scale(), 64);
  scaler.note_clean_update();
  EXPECT_EQ(scaler.scale(), 128);
}

TEST(LossScale, ToleratesRareOverflowsIfAsked) {
  LossScaler scaler = scaler_for({"--fp16-scale-tolerance", "0.3"});
  for (int update = 0; update < 3; ++update) scaler.note_clean_update();
  scaler.note_overflow();
  EXPECT_EQ(scaler.scale(), 128);
  scaler.note_overflow();
  EXPECT_EQ(scaler.scale(), 64);
}

TEST(LossScale, GivesUpAtItsMinimum) {
  LossScaler scaler = scaler_for({"--min-loss-scale", "64"});
  EXPECT_THAT(error_of([&] { scaler.note_overflow(); }), HasSubstr("overflow even at"));
}

}  // namespace
}  // namespace ckpt::train
