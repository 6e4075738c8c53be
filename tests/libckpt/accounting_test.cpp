#include <map>

#include "ckpt/diff.h"
#include "converters/formats.h"
#include "support/random_checkpoint.h"

namespace ckpt::testing {
namespace {

class Accounting : public ::testing::Test {
 protected:
  TempFolder folder;

  Checkpoint stored(const Value& root) {
    const fs::path path = folder / (std::to_string(folder.count()) + ".pt");
    write_torch(root, path);
    return read_torch(path);
  }

  using Causes = std::map<std::string, std::int64_t>;

  Causes causes(const Value& before, const Value& after) {
    Causes found;
    for (const Share& cause : diff(stored(before), stored(after)).causes) found[cause.code] = cause.bytes;
    found.erase("overhead");
    return found;
  }
};

TEST_F(Accounting, SectionsModulesAndTensorsEachSumToTheFile) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const Inspection report =
        inspect(stored(random_checkpoint(seed)), {.quick = seed % 4 == 0, .tensors = true});
    const auto data_bytes = static_cast<std::int64_t>(report.file_bytes - report.overhead_bytes);
    ASSERT_EQ(total_bytes(report.sections), data_bytes) << seed;
    ASSERT_EQ(total_bytes(report.modules), data_bytes) << seed;
    ASSERT_EQ(total_bytes(report.tensors), data_bytes) << seed;
  }
}

TEST_F(Accounting, CausesSumToTheDifferenceAndAFileEqualsItself) {
  Checkpoint before = stored(random_checkpoint(0));
  for (unsigned seed = 1; seed < 60; ++seed) {
    Checkpoint after = stored(random_checkpoint(seed));
    const Difference difference = diff(before, after, {.quick = seed % 4 == 0});
    ASSERT_EQ(total_bytes(difference.causes),
              static_cast<std::int64_t>(after.source.bytes - before.source.bytes))
        << seed;
    ASSERT_TRUE(difference.differs()) << seed;
    ASSERT_FALSE(diff(after, after).differs()) << seed;
    before = std::move(after);
  }
}

TEST_F(Accounting, ShrinkingKeepsEveryValueAndASecondTimeChangesNothing) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const Checkpoint input = stored(random_checkpoint(seed));
    const Rewrite draft = rewrite(input, shrink_options());
    const SaveReport report = save(draft, folder / "once.pt", {.overwrite = true});
    ASSERT_EQ(save(draft, folder / "dry.pt", {.dry_run = true}).output_bytes,
              fs::file_size(folder / "once.pt"))
        << seed;
    ASSERT_EQ(total_bytes(report.steps), static_cast<std::int64_t>(report.input_bytes - report.output_bytes))
        << seed;

    const Checkpoint once = read_torch(folder / "once.pt");
    for (const auto& [name, weight] : input.root["model"].fields()->entries) {
      ASSERT_EQ(values_in(once.root["model"][*name.text()]), values_in(weight))
          << seed << ' ' << *name.text();
    }
    RewriteOptions again = shrink_options();
    again.tie = false;  // weights of two dtypes may have become equal
    save(rewrite(once, again), folder / "twice.pt", {.overwrite = true});
    ASSERT_TRUE(contents(folder / "once.pt") == contents(folder / "twice.pt")) << seed;
  }
}

TEST_F(Accounting, GrowthSplitsIntoDtypeAndCopies) {
  const Tensor half = cast(ramp({10, 10}), DType::float16);
  EXPECT_EQ(causes(Dict{{"a", half}, {"b", half}, {"c", half}},
                   Dict{{"c", ramp({10, 10})}, {"b", ramp({10, 10})}, {"a", ramp({10, 10})}}),
            (Causes{{"dtype", 200}, {"duplicates", 800}}));
}

TEST_F(Accounting, EachOtherKindOfChangeHasItsOwnCause) {
  const Tensor shared = ramp({4, 4}, 7);
  EXPECT_EQ(causes(Dict{{"gone", ramp({3})},
                        {"grown", ramp({2, 2})},
                        {"view", ramp({2}, 9)},
                        {"x", shared},
                        {"y", shared}},
                   Dict{{"grown", ramp({3, 2})},
                        {"view", rows_of(ramp({10}), 3, 2)},
                        {"x", shared},
                        {"y", ramp({4, 4}, 8)}}),
            (Causes{{"removed", -12}, {"reshaped", 8}, {"unreachable", 32}, {"added", 64}}));
}

TEST_F(Accounting, WrappersPrefixesAndEqualContentAreRenames) {
  const Difference difference = diff(stored(Dict{{"module._orig_mod.w", ramp({2})},
                                                 {"layer.0.w", ramp({3})},
                                                 {"old", ramp({5, 5})},
                                                 {"head.w", ramp({7})}}),
                                     stored(Dict{{"_orig_mod.module.w", ramp({2})},
                                                 {"bert.layer.0.w", ramp({3}, 1)},
                                                 {"new", ramp({5, 5})},
                                                 {"top.w", ramp({7}, 1)}}));
  std::vector<Status> statuses;
  statuses.reserve(difference.tensors.size());
  for (const TensorChange& change : difference.tensors) statuses.push_back(change.status);
  EXPECT_EQ(statuses,
            (std::vector{Status::renamed, Status::renamed, Status::renamed, Status::added, Status::removed}));
  EXPECT_EQ(difference.tensors[1].movement->max_abs, 1);
}

TEST_F(Accounting, CopiesAreFoundAmongTensorsThatAgreeWhereTheyAreSampled) {
  const auto with_mark = [](float mark) {
    std::vector<float> values = values_in(ramp({100, 100}));
    values[2000] = mark;
    return floats(values, {100, 100});
  };
  const Inspection report = inspect(
      in_memory(Dict{{"a", with_mark(1)}, {"b", with_mark(2)}, {"c", with_mark(3)}, {"d", with_mark(2)}}));
  EXPECT_EQ(report.parameters, 30'000U);
  const auto finding = std::ranges::find(report.findings, "duplicates", &Finding::code);
  ASSERT_NE(finding, report.findings.end());
  EXPECT_EQ(finding->paths, (std::vector<std::string>{"b", "d"}));
}

}  // namespace
}  // namespace ckpt::testing
