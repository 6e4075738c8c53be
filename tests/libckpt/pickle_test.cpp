#include "ckpt/text.h"
#include "model/paths.h"
#include "pickle/latin1.h"
#include "pickle/pickler.h"
#include "support/testing.h"
#include "torch/dialect.h"

namespace ckpt::testing {
namespace {

using namespace std::string_literals;

Checkpoint load(const std::string& bytes) {
  Checkpoint checkpoint = in_memory({});
  TorchDialect dialect;
  Cursor cursor(make_storage(bytes));
  checkpoint.root = unpickle(cursor, dialect, checkpoint);
  return checkpoint;
}

std::string shown(const std::string& bytes) { return repr(load(bytes).root); }

std::string repeated(const std::string& piece, std::size_t times) {
  std::string out;
  while (times-- > 0) out += piece;
  return out;
}

TEST(Unpickler, ReadsTheTextOpcodesOfProtocolZero) {
  EXPECT_EQ(
      shown("(I01\nI-7\nL-123456789012345678901234567890L\nF1.5\nS'a\\x8c\\n\\101'\nVh\\u00e9\xe9\nNl."),
      "[True, -7, -123456789012345678901234567890, 1.5, 'a\\x8c\\x0aA', 'héé', None]");
}

TEST(Unpickler, RecordsCallsAndImportsWithoutMakingThem) {
  const Checkpoint checkpoint = load("cnowhere\nlaunch\n(S'now'\ntR0cmy\nThing\n)\x81}U\x01xK\x05sb.");
  EXPECT_EQ(repr(checkpoint.root), "my.Thing({'x': 5})");
  EXPECT_EQ(checkpoint.source.imports, (std::set<std::string>{"my.Thing", "nowhere.launch"}));
}

TEST(Unpickler, NamesTheOffsetOfWhatIsMalformed) {
  for (const std::string& bytes :
       {"N0."s, "h\x05."s, "NNa."s, "}Ns."s, "t."s, "\xff."s, "NNb."s, "NNR."s, "I1x\n."s, "\x80\x09N."s}) {
    EXPECT_TRUE(mentions(error_of([&] { load(bytes); }), "at offset")) << printable(bytes);
  }
}

TEST(Unpickler, ChecksADeclaredLengthBeforeAllocatingIt) {
  EXPECT_THROW(load("\x8e\xff\xff\xff\xff\xff\xff\xff\x7f."), Truncated);
}

TEST(Unpickler, AcceptsNestingUpToTheLimitAndSurvivesFarMore) {
  const auto nested = [](std::size_t depth) { return "N" + std::string(depth, '\x85') + '.'; };
  EXPECT_EQ(read_all(*Pickler({}).dump(load(nested(1000)).root)), "\x80\x02" + nested(1000));
  EXPECT_TRUE(mentions(error_of([&] { load(nested(1001)); }), "limit of 1,000"));
  EXPECT_TRUE(mentions(error_of([&] { load(nested(300'000)); }), "limit of 1,000"));
}

TEST(Pickler, KeepsIdentityAndCycles) {
  // A list that holds a dict twice, and a tuple that holds the list.
  const Checkpoint first = load("]q\x00(}q\x01h\x01h\x00\x85"s + "e.");
  const Checkpoint second = load(read_all(*Pickler({}).dump(clone(first).root)));
  const Value& list = second.root;
  EXPECT_EQ(list["0"].identity(), list["1"].identity());
  EXPECT_EQ(list.at("2/0").identity(), list.identity());
}

TEST(Pickler, KeepsLongStringsOfEveryKindAndTheirIdentity) {
  using enum String::Kind;
  for (const String::Kind kind : {text, python2, bytes, bytearray}) {
    const Value string = String{kind, repeated("a\xc3\xa9", 20'000)};
    const Value copy = load(read_all(*Pickler({}).dump(make_list({string, string})))).root;
    EXPECT_TRUE(copy["0"].string()->kind == kind && copy["0"].string()->data == string.string()->data);
    EXPECT_EQ(copy["0"].identity(), copy["1"].identity());
  }
}

TEST(Latin1, ReadsAnyRangeInBothDirections) {
  std::string bytes;
  for (unsigned index = 0; index < 100'000; ++index) bytes += static_cast<char>(index * index >> 3);
  const StoragePtr text = text_from_bytes(make_storage(bytes));
  const StoragePtr back = bytes_from_text(text);
  for (std::size_t first = 0; first < bytes.size(); first += 4'999) {
    const std::size_t count = std::min(first + 1, bytes.size() - first);
    EXPECT_EQ(read_bytes(*back, first, count), bytes.substr(first, count));
  }
  EXPECT_EQ(text_from_bytes("a\x80\xff"), "a\u0080\u00ff");
  for (const char* other : {"\u0100", "\xc3", "\x80", "\xc3\xc3\xa9", "\xc0\x80", "\xc2z"})
    EXPECT_FALSE(bytes_from_text(other)) << printable(other);
}

TEST(CycleCollector, FreesACycleOnlyOnceNothingElseHoldsIt) {
  StoragePtr storage = ramp({2}).storage;
  const auto make_cycle = [&] {
    Checkpoint checkpoint = in_memory(make_list({make_tensor(DType::float32, {2}, storage)}));
    checkpoint.root.sequence()->items.push_back(checkpoint.root);
    checkpoint.collector->watch(checkpoint.root);
    return checkpoint;
  };
  make_cycle();
  EXPECT_EQ(storage.use_count(), 1);

  Checkpoint reused = make_cycle();
  reused = in_memory({});
  EXPECT_EQ(storage.use_count(), 1);

  const Value survivor = make_cycle().root;
  EXPECT_EQ(values_in(survivor.at("1/1/0")), (std::vector<float>{0, 1}));
  survivor.sequence()->items.clear();
}

TEST(Paths, EscapeSlashesAndTildes) {
  const Value root = Dict{{"a/b~", Dict{{7, make_list({ramp({1})})}}}};
  std::string path;
  for_each_tensor(root,
                  [&](const std::string& found, const Value&, std::span<const Value>) { path = found; });
  EXPECT_EQ(path, "a~1b~0/7/0");
  EXPECT_NE(root.at(path).tensor(), nullptr);
}

TEST(Paths, ThatSharedReferencesMultiplyAreSkippedWhenTheyLeadToNoTensor) {
  const Value root = make_list({load("]" + repeated("2\x86", 200) + '.').root, ramp({1})});
  int names = 0;
  for_each_tensor(root, [&](const std::string&, const Value&, std::span<const Value>) { ++names; });
  EXPECT_EQ(names, 1);
}

TEST(Plain, SeesThroughNamespacesAndOmegaConf) {
  const Checkpoint checkpoint = read_torch(fairseq_fixture("mt_dictconfig"));
  const Value cfg = plain(checkpoint.root["cfg"]);
  EXPECT_EQ(repr(cfg.at("optimization/lr")), "[0.01]");
  EXPECT_NE(cfg["model"].dict(), nullptr);
}

TEST(Text, FromAFileCannotSteerATerminalOrAShell) {
  EXPECT_EQ(printable("a\x1b[2J\xc3\xa9\xc3"), "a\\x1b[2Jé\\xc3");
  EXPECT_EQ(shell_quote("model.pt"), "model.pt");
  EXPECT_EQ(shell_quote("it's $(x)"), "'it'\\''s $(x)'");
  EXPECT_EQ(shell_quote("a\n'b"), "$'a\\x0a\\'b'");
}

TEST(Text, GivesSizesInBinaryUnits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(350'693'422), "334.4 MiB");
  EXPECT_EQ(format_bytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(format_signed_bytes(-1536), "-1.5 KiB");
  EXPECT_EQ(format_count(1'002'003), "1,002,003");
}

}  // namespace
}  // namespace ckpt::testing
