#include <map>

#include "ckpt/diff.h"
#include "ckpt/surgery.h"
#include "converters/formats.h"
#include "support/random_graph.h"

namespace ckpt::testing {
namespace {

using enum DType;

constexpr unsigned seeds = 60;
constexpr std::array portable_dtypes = {float64, float32, float32, float32, float16, complex64,
                                        int64,   int16,   uint32,  uint8,   boolean};

std::vector<DType> dense_dtypes() {
  std::vector<DType> dtypes;
  for (int number = 0; number <= static_cast<int>(bits1x8); ++number) {
    if (!is_quantized(static_cast<DType>(number))) dtypes.push_back(static_cast<DType>(number));
  }
  return dtypes;
}

/// Holds two graphs to be the same: in values, in which containers are shared, and in which tensors are tied.
class Twins {
 public:
  void check(const Value& a, const Value& b) {
    ASSERT_EQ(repr(a, 40), repr(b, 40));
    if (a.string()) return check(*a.string(), *b.string());
    if (!is_container(a) || !pair_up(a.identity(), b.identity())) return;
    if (a.record()) check(*a.record(), *b.record());
    const std::vector<Value> ours = children_of(a);
    const std::vector<Value> theirs = children_of(b);
    ASSERT_EQ(ours.size(), theirs.size());
    for (std::size_t index = 0; index < ours.size(); ++index) check(ours[index], theirs[index]);
  }

 private:
  static std::vector<Value> children_of(const Value& parent) {
    std::vector<Value> children;
    for_each_child(parent, [&](const Value& child) { children.push_back(child); });
    return children;
  }

  static void check(const String& a, const String& b) { EXPECT_TRUE(a.kind == b.kind && a.data == b.data); }

  void check(const TensorRecord& a, const TensorRecord& b) {
    EXPECT_TRUE(a.kind == b.kind && a.tensor.dtype == b.tensor.dtype && a.tensor.shape == b.tensor.shape);
    EXPECT_EQ(bytes_of(a.tensor), bytes_of(b.tensor));
    for (const auto& [earlier_a, earlier_b] : tensors_)
      EXPECT_EQ(overlap(*earlier_a, a.tensor), overlap(*earlier_b, b.tensor));
    tensors_.emplace_back(&a.tensor, &b.tensor);
  }

  static bool overlap(const Tensor& a, const Tensor& b) {
    return a.storage == b.storage && extent_of(a).begin < extent_of(b).end &&
           extent_of(b).begin < extent_of(a).end;
  }

  /// False if they have met before.
  bool pair_up(const void* a, const void* b) {
    const auto [partner, is_new] = partners_.emplace(a, b);
    EXPECT_TRUE(partner->second == b && partners_.emplace(b, a).first->second == a) << "sharing has changed";
    return is_new;
  }

  std::map<const void*, const void*> partners_;
  std::vector<std::pair<const Tensor*, const Tensor*>> tensors_;
};

class Property : public ::testing::TestWithParam<const char*> {
 protected:
  TempFolder folder;

  /// Writes in this test's format. On the way, holds the report and the dry run to the file.
  Checkpoint written(const Rewrite& draft) {
    const fs::path path = folder / (std::to_string(files_++) + GetParam());
    const SaveReport planned = save(draft, path, {.dry_run = true});
    const SaveReport report = save(draft, path);
    EXPECT_EQ(planned.output_bytes, fs::file_size(path));
    EXPECT_EQ(report.output_bytes, fs::file_size(path));
    EXPECT_EQ(total_bytes(report.steps), static_cast<std::int64_t>(report.input_bytes - report.output_bytes));
    return open_checkpoint(path);
  }

  static Checkpoint portable(unsigned seed) { return RandomGraph(seed, portable_dtypes).checkpoint(); }

 private:
  int files_ = 0;
};

class WholeFormat : public Property {};

TEST_P(WholeFormat, KeepsAnyGraphOfAnyDtypes) {
  const std::vector<DType> dtypes = dense_dtypes();
  for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Checkpoint original = RandomGraph(seed, dtypes).checkpoint();
    Twins().check(original.root, written({original}).root);
  }
}

TEST_P(Property, TheWeightsReturnAndSizesAndCausesAddUp) {
  Checkpoint previous = written({portable(seeds)});
  for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Checkpoint original = portable(seed);
    const Checkpoint copy = written({original});
    const Value weights = copy.root["model"].is_none() ? copy.root : copy.root["model"];
    for (const auto& [name, weight] : original.root["model"].fields()->entries) {
      // Beside a second network, a flat format keeps each one's key before its names.
      const Value prefixed = weights["model." + std::string(*name.text())];
      const Value stored = prefixed.is_none() ? weights[*name.text()] : prefixed;
      ASSERT_EQ(repr(stored), repr(weight));
      EXPECT_EQ(bytes_of(*stored.tensor()), bytes_of(*weight.tensor()));
    }

    const Inspection report = inspect(copy, {.tensors = true});
    const auto data_bytes =
        static_cast<std::int64_t>(fs::file_size(copy.source.path) - report.overhead_bytes);
    EXPECT_EQ(total_bytes(report.sections), data_bytes);
    EXPECT_EQ(total_bytes(report.tensors), data_bytes);
    EXPECT_EQ(total_bytes(diff(previous, copy).causes),
              static_cast<std::int64_t>(copy.source.bytes - previous.source.bytes));
    EXPECT_FALSE(diff(copy, copy).differs());
    previous = copy;
  }
}

TEST_P(Property, ShrinkingTwiceEqualsShrinkingOnce) {
  for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Checkpoint once = written(rewrite(written({portable(seed)}), shrink_options()));
    const Checkpoint twice = written(rewrite(once, shrink_options()));
    EXPECT_TRUE(contents(once.source.path) == contents(twice.source.path));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, WholeFormat, ::testing::Values(".pt", ".h5"));
INSTANTIATE_TEST_SUITE_P(Each, Property, ::testing::Values(".pt", ".h5", ".safetensors", ".npz"));

TEST(Cancellation, StopsTheScansOfAverageAndEdit) {
  const TempFolder folder;
  Progress progress;
  progress.cancel();
  const Tensor tied = ramp({5, 2});
  const std::array inputs = {in_memory(Dict{{"embed_tokens.weight", ramp({5, 2})}, {"b", ramp({5, 2})}}),
                             in_memory(Dict{{"embed_tokens.weight", tied}, {"b", tied}})};
  EXPECT_THROW(average(inputs, progress), Cancelled);
  const EditOptions options{.old_dictionary = put(folder / "old", "a 1\n"),
                            .new_dictionary = put(folder / "new", "b 1\n")};
  EXPECT_THROW(edit(inputs.back(), options, progress), Cancelled);
}

}  // namespace
}  // namespace ckpt::testing
