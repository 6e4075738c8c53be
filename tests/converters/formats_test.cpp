#include "converters/formats.h"

#include "ckpt/diff.h"
#include "converters/verify.h"
#include "support/random_checkpoint.h"

namespace ckpt::testing {
namespace {

Checkpoint saved(const Checkpoint& input, const fs::path& path, SaveOptions options = {}) {
  options.overwrite = true;
  const SaveReport report = save(rewrite(input, {}), path, options);
  options.dry_run = true;
  const SaveReport dry = save(rewrite(input, {}), path, options);
  Checkpoint output = open_checkpoint(report.path);
  EXPECT_EQ(report.output_bytes, output.source.bytes);
  EXPECT_TRUE(dry.is_estimate || dry.output_bytes == report.output_bytes);
  return output;
}

TEST(Formats, TorchAndHdf5KeepEverything) {
  const TempFolder folder;
  for (unsigned seed = 0; seed < 15; ++seed) {
    const Checkpoint original = in_memory(random_checkpoint(seed));
    for (const char* name : {"a.pt", "a.h5"}) {
      const Checkpoint copy = saved(original, folder / name);
      ASSERT_EQ(repr(copy.root, 1 << 20), repr(original.root, 1 << 20)) << seed << name;
      for (const TensorChange& change : diff(original, copy).tensors) {
        ASSERT_TRUE(change.status == Status::same && !change.untied) << seed << name << change.path;
      }
    }
  }
}

TEST(Formats, SafetensorsAndNpzKeepTheWeights) {
  const TempFolder folder;
  for (unsigned seed = 0; seed < 15; ++seed) {
    const Checkpoint original = in_memory(random_checkpoint(seed));
    // These would be kept too, since nothing shows that they are no part of the model.
    for (const char* key : {"ema", "extra"}) original.root.fields()->erase(key);
    for (const Checkpoint& copy :
         {saved(original, folder / "a.safetensors"), saved(original, folder / "a.npz"),
          saved(original, folder / "b.safetensors", {.max_shard_bytes = 200})}) {
      ASSERT_EQ(copy.root.fields()->entries.size(), original.root["model"].fields()->entries.size()) << seed;
      for (const auto& [name, weight] : original.root["model"].fields()->entries) {
        ASSERT_EQ(values_in(copy.root[*name.text()]), values_in(weight)) << seed << copy.source.format;
      }
    }
  }
}

TEST(Formats, CompressedHdf5HoldsRowsLargerThanAChunk) {
  const TempFolder folder;
  const Checkpoint original = in_memory(Dict{{"wide", ramp({2, 300'001})}, {"tall", ramp({700, 3, 131})}});
  const Checkpoint copy = saved(original, folder / "a.h5", {.compression = 1});
  EXPECT_LT(copy.source.bytes, 1'000'000U);
  for (const char* name : {"wide", "tall"})
    EXPECT_TRUE(bytes_of(*copy.root[name].tensor()) == bytes_of(*original.root[name].tensor()));
}

/// Files that each release wrote. They must open for ever, so they are never written again.
class StoredFormat : public ::testing::TestWithParam<const char*> {
 protected:
  static fs::path path() { return fixture("formats/v1") / GetParam(); }
};

TEST_P(StoredFormat, StillOpensWithItsValuesAndTies) {
  const Checkpoint checkpoint = open_checkpoint(path());
  const bool keeps_all = !checkpoint.root["model"].is_none();
  const Value weights = keeps_all ? checkpoint.root["model"] : checkpoint.root;
  EXPECT_EQ(values_in(weights["embed.weight"]), values_in(ramp({3, 4})));
  EXPECT_EQ(values_in(weights["turned.weight"]), (std::vector<float>{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(values_in(weights["row.weight"]), (std::vector<float>{4, 5, 6, 7}));
  EXPECT_EQ(weights["embed.weight"].tensor()->storage == weights["head.weight"].tensor()->storage,
            checkpoint.source.format != "npz");
  if (keeps_all) {
    EXPECT_EQ(repr(checkpoint.root["args"]), "argparse.Namespace({'lr': [0.5]})");
  }
}

class DamagedFormat : public StoredFormat {};

TEST_P(DamagedFormat, GivesAnErrorThatNamesTheFile) {
  const TempFolder folder;
  const std::string bytes = contents(path());
  const std::size_t step = 1 + bytes.size() / 150;
  for (std::size_t at = 0; at < bytes.size(); at += step) {
    ASSERT_TRUE(
        mentions(error_of([&] { open_checkpoint(put(folder / "cut", bytes.substr(0, at))); }), "cut: "))
        << at;
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(~damaged[at]);
    const std::string message = error_of([&] { verify(put(folder / "damaged", damaged)); });
    ASSERT_TRUE(message == "(no error)" || mentions(message, "damaged: ")) << at << message;
  }
}

INSTANTIATE_TEST_SUITE_P(Version1, StoredFormat,
                         ::testing::Values("model.pt", "model.h5", "model.safetensors", "model.npz",
                                           "sharded"));
INSTANTIATE_TEST_SUITE_P(Version1, DamagedFormat,
                         ::testing::Values("model.pt", "model.h5", "model.safetensors", "model.npz"));

}  // namespace
}  // namespace ckpt::testing
