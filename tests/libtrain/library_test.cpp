#include <c10/core/CPUAllocator.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <future>

#include "ckpt/error.h"
#include "train/train.h"
#include "train/translator.h"

namespace ckpt::train {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr auto data = CKPT_FIXTURES "/fairseq/mt_fp32/data-bin";
constexpr auto trained = CKPT_FIXTURES "/fairseq/mt_fp32/checkpoint_last.pt";

Settings small_run() {
  return {{"data", data},        {"source_lang", "de"}, {"target-lang", "en"}, {"arch", "transformer_tiny"},
          {"optimizer", "adam"}, {"lr", 1e-3},          {"max-tokens", 100},   {"max-update", "5"},
          {"log-interval", 1},   {"no-save", true},     {"cpu", true},         {"patience", Value()}};
}

void own_handler(int /*signal*/) {}

struct RecordingHost : Host {
  void on_event(const Event& event) override {
    if (event.kind != "update") return;
    ++updates;
    EXPECT_EQ(std::signal(SIGINT, own_handler), own_handler);
  }
  void on_message(std::string_view message) override { messages += message; }
  bool should_stop() override { return updates == stops_after; }

  int stops_after = -1;
  int updates = 0;
  std::string messages;
};

TEST(Library, TrainsUntilItsHostSaysStopAndLeavesTheProcessAlone) {
  const auto earlier_handler = std::signal(SIGINT, own_handler);
  const c10::Allocator* const allocator = c10::GetCPUAllocator();
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  RecordingHost stopping;
  stopping.stops_after = 2;
  const TrainResult stopped = train(small_run(), stopping);
  RecordingHost patient;
  const TrainResult whole = train(small_run(), patient);
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");

  EXPECT_TRUE(stopped.is_interrupted);
  EXPECT_EQ(stopped.updates, 2);
  EXPECT_THAT(stopping.messages, HasSubstr("stopped after 2 updates"));
  EXPECT_FALSE(whole.is_interrupted);
  EXPECT_EQ(patient.updates, 5);
  EXPECT_GT(whole.best_score, 0);
  EXPECT_EQ(c10::GetCPUAllocator(), allocator);
  EXPECT_EQ(std::signal(SIGINT, earlier_handler), own_handler);
}

TEST(Library, LeavesStartingRanksToItsHost) {
  struct Starter : Host {
    int start_ranks(const RankStart& start) override { return static_cast<int>(40 + start.count); }
  } starter;
  Settings settings = small_run();
  settings.set("distributed-world-size", 2);
  EXPECT_EQ(train(settings, starter).status, 42);
  Host plain;
  EXPECT_THAT([&] { train(settings, plain); }, ThrowsMessage<Error>(HasSubstr("this program starts none")));
}

TEST(Library, NamesAMistypedSetting) {
  Host host;
  EXPECT_THAT([&] { train({{"max_token", 9}}, host); },
              ThrowsMessage<Error>(HasSubstr("did you mean --max-tokens")));
}

TEST(Library, TranslatesForSeveralThreads) {
  Translator translator(
      {{"data", data}, {"path", trained}, {"s", "de"}, {"t", "en"}, {"nbest", 2}, {"cpu", true}});
  const std::vector<std::string> lines{"d1", "d1 d2 d3"};
  auto aside = std::async(std::launch::async, [&] { return translator.translate(std::span(lines).last(1)); });
  const auto translations = translator.translate(lines);
  ASSERT_EQ(translations.size(), 2);
  ASSERT_EQ(translations[1].size(), 2);
  const Translation& best = translations[1].front();
  EXPECT_EQ(best.text, aside.get().front().front().text);
  EXPECT_GT(best.score, translations[1].back().score);
  EXPECT_EQ(best.tokens.front(), "__en__");
  EXPECT_TRUE(best.text.starts_with(best.tokens[1]));
  EXPECT_EQ(best.tokens.size(), best.token_scores.size());
  EXPECT_THAT([&] { translator.translate(std::vector<std::string>{"\xff"}); },
              ThrowsMessage<Error>(HasSubstr("not UTF-8")));
}

}  // namespace
}  // namespace ckpt::train
