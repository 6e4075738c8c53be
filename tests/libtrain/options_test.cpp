#include "model/literal.h"
#include "support.h"

namespace ckpt::train {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Example {
  OptionGroup in;
  std::int64_t width = in.integer("width|w", 8, "", at_least(1));
  std::int64_t depth = in.integer("depth|old-depth", 2 * width, "");
  std::vector<double> rates = in.reals("rates", "0.5", "");
  std::optional<std::string> joiner = in.text_or("joiner", "implied", "");
  bool tied = in.inheriting(Inheritance::binding).flag("tied", "");
};

Example read(Options& options) { return {{options, "model", "Example"}}; }

Options given(const std::vector<std::string>& arguments) { return options_with(arguments, read); }

TEST(Options, ADefaultMayFollowAnEarlierOption) {
  Options options = given({"-w", "5"});
  EXPECT_EQ(read(options).depth, 10);
}

TEST(Options, AFlagBeatsTheCheckpointWhichBeatsThePreset) {
  Options options = given({"--width=3"});
  options.preset({{"width", 1}, {"depth", 1}, {"rates", 1}});
  options.inherit({"old.pt", {{"width", 2}, {"old_depth", 2}}, {"model"}});
  const Example example = read(options);
  EXPECT_EQ(example.width, 3);
  EXPECT_EQ(example.depth, 2);
  EXPECT_THAT(example.rates, ElementsAre(1));
  EXPECT_THAT(options.departures("model"), ElementsAre("--width 3 (was 2)"));
}

TEST(Options, OnlyBindingOptionsComeFromAGroupThatDoesNotInherit) {
  Options options = given({});
  options.inherit({"old.pt", {{"width", 2}, {"tied", "True"}}});
  const Example example = read(options);
  EXPECT_EQ(example.width, 8);
  EXPECT_TRUE(example.tied);
}

TEST(Options, AFlagCannotContradictABindingSetting) {
  Options options = given({"--tied"});
  options.inherit({"old.pt", {{"tied", false}}});
  EXPECT_THAT(error_of([&] { read(options); }), HasSubstr("old.pt: it was trained with tied = False"));
}

TEST(Options, ABadStoredSettingIsBlamedOnItsFile) {
  Options options = given({});
  options.inherit({"old.pt", {{"width", -4}}, {"model"}});
  EXPECT_THAT(error_of([&] { read(options); }), HasSubstr("old.pt: its setting width: expected at least 1"));
}

TEST(Options, NegativeNumbersAreValuesAndOtherWordsAreOperands) {
  Options options = given({"--tied", "data", "--depth", "-1", "--joiner", "--rates", "(1e-3, 2)"});
  const Example example = read(options);
  EXPECT_EQ(example.depth, -1);
  EXPECT_EQ(example.joiner, "implied");
  EXPECT_THAT(example.rates, ElementsAre(1e-3, 2));
  EXPECT_THAT(options.operands(), ElementsAre("data"));
}

TEST(Options, ValuesAreStoredUnderTheNameOfTheirFirstFlag) {
  Options options = given({"--old-depth", "4"});
  read(options);
  EXPECT_EQ(repr(options.settings("model")),
            "{'width': 8, 'depth': 4, 'rates': [0.5], 'joiner': None, 'tied': False}");
}

TEST(Options, MalformedArgumentsAreRefused) {
  const auto error_for = [](const std::vector<std::string>& arguments) {
    return error_of([&] {
      Options options = given(arguments);
      read(options);
    });
  };
  EXPECT_THAT(error_for({"--widht", "1"}), HasSubstr("did you mean --width?"));
  EXPECT_THAT(error_for({"--width"}), HasSubstr("needs a value"));
  EXPECT_THAT(error_for({"--tied=no"}), HasSubstr("takes no value"));
  EXPECT_THAT(error_for({"--width", "1.5"}), HasSubstr("a whole number"));
  EXPECT_THAT(error_for({"--rates", "nan"}), HasSubstr("a number"));
  EXPECT_THAT(error_for({"--rates", "[]"}), HasSubstr("at least one"));
}

TEST(Literals, PythonAndJsonAreBothRead) {
  EXPECT_EQ(repr(parse_literal(R"({'a': (1, 2.5,), "b": [true, None], 'c': {}})")),
            "{'a': (1, 2.5), 'b': [True, None], 'c': {}}");
}

TEST(Literals, AnErrorSaysWhereItIs) {
  EXPECT_THAT(error_of([] { parse_literal("{'a': b}"); }), HasSubstr("at character 7"));
  EXPECT_THAT(error_of([] { parse_literal(std::string(100'000, '[')); }), HasSubstr("less nesting"));
}

}  // namespace
}  // namespace ckpt::train
