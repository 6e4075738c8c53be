#include "ckpt/surgery.h"
#include "io/output_file.h"
#include "support/testing.h"

namespace ckpt::testing {
namespace {

Value small_checkpoint() {
  return Dict{
      {"model", make_ordered_dict({{"a.weight", ramp({4, 4})}, {"b.weight", ramp({4, 4}, 50)}})},
      {"optimizer",
       Dict{{"state", Dict{{0, Dict{{"exp_avg", ramp({4, 4}, 100)}, {"exp_avg_sq", ramp({4, 4}, 200)}}}}},
            {"param_groups", make_list()}}}};
}

class TorchFile : public ::testing::Test {
 protected:
  TempFolder folder;
  fs::path path = folder / "model.pt";
  std::uint64_t size = write_torch(small_checkpoint(), path);
  std::string bytes = contents(path);

  std::size_t offset_of(const Tensor& tensor) const { return bytes.find(bytes_of(tensor)); }
};

TEST_F(TorchFile, IsTheSameEachTimeAndAsLargeAsADryRunSays) {
  EXPECT_EQ(write_torch(small_checkpoint(), folder / "dry.pt", {.dry_run = true}), bytes.size());
  EXPECT_EQ(size, bytes.size());
  write_torch(read_torch(path).root, folder / "again.pt");
  EXPECT_TRUE(contents(folder / "again.pt") == bytes);
  EXPECT_EQ(offset_of(ramp({4, 4}, 50)) % 64, 0U);
  EXPECT_EQ(folder.count(), 2);
}

TEST_F(TorchFile, CutAtAnyByteIsCalledTruncated) {
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    const std::string message = error_of([&] { read_torch(put(path, bytes.substr(0, length))); });
    ASSERT_TRUE(mentions(message, "model.pt: truncated")) << length;
    ASSERT_TRUE(mentions(message, "intact")) << length;
  }
}

TEST_F(TorchFile, WithAnyByteChangedGivesAnErrorOrTheTrueValues) {
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(~damaged[at]);
    const std::string message = error_of([&] {
      const Checkpoint checkpoint = read_torch(put(path, damaged));
      ASSERT_EQ(values_in(checkpoint.root.at("model/b.weight")), values_in(ramp({4, 4}, 50))) << at;
    });
    if (message != "(no error)") {
      ASSERT_TRUE(mentions(message, "model.pt: ")) << at;
    }
  }
}

TEST_F(TorchFile, NeverGivesDamagedBytesAFreshChecksum) {
  bytes[offset_of(ramp({4, 4})) + 60] ^= 1;
  const Checkpoint damaged = read_torch(put(path, bytes));
  // Only the first row is copied, and the damage is in the last.
  const Tensor row = rows_of(*damaged.root.at("model/a.weight").tensor(), 0, 1);
  EXPECT_THROW(write_torch(cast(row, DType::float16), folder / "copy.pt"), ChecksumMismatch);
  EXPECT_EQ(folder.count(), 1);
  EXPECT_NO_THROW(write_torch(read_torch(path, {.verify_checksums = false}).root, folder / "copy.pt"));
}

TEST_F(TorchFile, ThatShrinksWhileOpenGivesAnError) {
  // A small tensor might be in memory already, with the headers beside it.
  write_torch(Dict{{"model", Dict{{"a.weight", ramp({100, 100})}}}}, path, {.overwrite = true});
  const Checkpoint open = read_torch(path);
  fs::resize_file(path, 100);
  EXPECT_TRUE(mentions(error_of([&] { values_in(open.root.at("model/a.weight")); }),
                       "changed while it was being read"));
}

TEST_F(TorchFile, IsReplacedOnlyOnRequestAndKeepsItsPermissions) {
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_TRUE(mentions(error_of([&] { write_torch(ramp({1}), path); }), "--force"));
  write_torch(ramp({1}), path, {.overwrite = true});
  EXPECT_NE(read_torch(path).root.tensor(), nullptr);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(TorchFile, SurvivesACancelledReplacement) {
  Progress progress;
  progress.cancel();
  EXPECT_THROW(write_torch(ramp({1}), path, {.overwrite = true}, progress), Cancelled);
  EXPECT_TRUE(contents(path) == bytes);
  EXPECT_EQ(folder.count(), 1);
}

TEST_F(TorchFile, ThatAppearsDuringTheWriteIsNotReplaced) {
  OutputFile output(folder / "new.pt", false);
  put(folder / "new.pt", "theirs");
  EXPECT_THROW(output.commit(), Error);
  EXPECT_EQ(contents(folder / "new.pt"), "theirs");
}

TEST_F(TorchFile, CutInItsOptimizerIsRecoveredWithoutIt) {
  const Recovery recovery = recover(put(path, bytes.substr(0, offset_of(ramp({4, 4}, 200)) + 10)));
  EXPECT_EQ(recovery.lost, std::vector<std::string>{"optimizer/state/0/exp_avg_sq"});
  const Value& root = recovery.rewrite.checkpoint.root;
  EXPECT_EQ(root.dict()->find("optimizer"), nullptr);
  EXPECT_EQ(values_in(root.at("model/b.weight")), values_in(ramp({4, 4}, 50)));
}

TEST_F(TorchFile, WithADamagedWeightIsRecoveredWithoutThatWeight) {
  bytes[offset_of(ramp({4, 4})) + 5] ^= 1;
  const Recovery recovery = recover(put(path, bytes));
  EXPECT_EQ(recovery.lost, std::vector<std::string>{"model/a.weight"});
  EXPECT_EQ(recovery.rewrite.checkpoint.root["model"].fields()->entries.size(), 1U);
  EXPECT_TRUE(mentions(recovery.rewrite.warnings.at(0), "a.weight"));
}

TEST(LegacyFile, CutAnywhereIsCalledTruncated) {
  const TempFolder folder;
  const std::string bytes = contents(fairseq_fixture("lm_old_gbw"));
  for (std::size_t length = 1; length < bytes.size(); length += length < 40 ? 1 : 4999) {
    ASSERT_TRUE(
        mentions(error_of([&] { read_torch(put(folder / "old.pt", bytes.substr(0, length))); }), "truncated"))
        << length;
  }
}

}  // namespace
}  // namespace ckpt::testing
