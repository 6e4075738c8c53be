#include <fmt/ranges.h>

#include "io/text_file.h"
#include "support.h"
#include "text/bleu.h"
#include "text/tokenizers.h"
#include "tokenizers/tokenizer.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

using testing::ElementsAre;

TEST(Words, AreSplitAtEverySpaceThatPythonKnows) {
  EXPECT_THAT(split_words(" a\u00a0b\u3000\tc\u200bd\x1f"), ElementsAre("a", "b", "c\u200bd"));
}

TEST(Lines, EndAtLineFeedsAndCarriageReturns) {
  std::vector<std::string> lines;
  for_each_line("a\r\nb\rc\n\nd", [&](std::string_view line, bool lone_cr) {
    lines.push_back(std::string(line) + (lone_cr ? "!" : ""));
  });
  EXPECT_THAT(lines, ElementsAre("a", "b!", "c", "", "d"));
}

// The expected texts below are what sacreBLEU 2.6 and sacremoses give.

TEST(Tokenizers, ThirteenAKeepsNumbersWhole) {
  EXPECT_EQ(fmt::to_string(fmt::join(tokenize_13a("It's (well-known): 1,000.5, &amp; 3-4... a.b"), " ")),
            "It's ( well-known ) : 1,000.5 , & 3 - 4 . . . a . b");
}

TEST(Tokenizers, MosesJoinsPunctuationQuotesAndContractions) {
  EXPECT_EQ(Tokenizer({.moses = MosesOptions()})
                .decode("he said , &quot; it &apos;s a well @-@ known ( $ 5 ) dogs &apos; toy . &quot;"),
            "he said, \"it's a well-known ($5) dogs' toy.\"");
}

TEST(BleuScore, SmoothsOnlyInSacrebleusFlavour) {
  const auto summary = [](Bleu::Flavour flavour) {
    Bleu bleu(flavour);
    bleu.add(split_words("the cat sat on the mat"), split_words("the the the cat mat"));
    return bleu.summary();
  };
  EXPECT_EQ(summary(Bleu::Flavour::sacrebleu),
            "BLEU = 20.80 80.0/25.0/16.7/12.5 (BP = 0.819 ratio = 0.833 hyp_len = 5 ref_len = 6)");
  EXPECT_EQ(summary(Bleu::Flavour::fairseq),
            "BLEU4 = 0.00, 80.0/25.0/0.0/0.0 (BP=0.819, ratio=0.833, syslen=5, reflen=6)");
}

}  // namespace
}  // namespace ckpt::train
