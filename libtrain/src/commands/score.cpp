#include <locale>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "commands/command.h"
#include "host/messages.h"
#include "io/text_file.h"
#include "support/strings.h"
#include "text/bleu.h"
#include "text/tokenizers.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

/// Blank ones too, since a system may have nothing to say.
std::vector<std::string> all_lines(const std::string& path) {
  std::vector<std::string> lines;
  for (TextFile file(path); const auto block = file.next_block();) {
    file.check_encoding(*block);
    for_each_line(block->text, [&](std::string_view line, bool) { lines.emplace_back(line); });
  }
  return lines;
}

std::string in_lower_case(std::string_view text) {
  static const std::locale unicode("C.UTF-8");
  std::string lower;
  while (const auto letter = take_utf8(text))
    append_utf8(lower, std::tolower(static_cast<wchar_t>(*letter), unicode));
  return lower;
}

class Score : public Command {
 public:
  explicit Score(Options& options) : in_(options, "", "Scoring") {}

  int run() override {
    check_flags();
    std::vector<std::string> references = all_lines(*references_);
    std::vector<std::string> hypotheses = all_lines(hypotheses_);
    for (auto [longer, shorter] : {std::pair(&references, &hypotheses), std::pair(&hypotheses, &references)})
      while (longer->size() > shorter->size() && split_words(longer->back()).empty()) longer->pop_back();
    if (references.empty()) throw Error(*references_, "it has no sentences");
    if (references.size() != hypotheses.size())
      throw Error(
          *references_,
          fmt::format("it has {}, but {} has {}", format_count(references.size(), "line"),
                      hypotheses_ == "-" ? "standard input" : hypotheses_, format_count(hypotheses.size())));

    Bleu corpus(uses_sacrebleu_ ? Bleu::Flavour::sacrebleu : Bleu::Flavour::fairseq, order_);
    for (std::size_t index = 0; index < references.size(); ++index) {
      Bleu sentence(Bleu::Flavour::add_one, order_);
      (by_sentence_ ? sentence : corpus).add(reference_words(references[index]), words_of(hypotheses[index]));
      if (by_sentence_) print_output(fmt::format("{} {}\n", index, sentence.summary()));
    }
    if (!by_sentence_) print_output(corpus.summary() + '\n');
    return 0;
  }

 private:
  void check_flags() const {
    if (!in_.options().operands().empty()) throw Error("score takes its files as --sys FILE and --ref FILE");
    if (!references_) throw Error("name the references with --ref");
    if (references_ == "-" && hypotheses_ == "-")
      throw Error("only one of --sys and --ref can be standard input");
    if (uses_sacrebleu_ && by_sentence_) throw Error("give --sacrebleu or --sentence-bleu, not both");
  }

  std::vector<std::string> words_of(const std::string& line) const {
    return (uses_sacrebleu_ ? tokenize_13a : split_words)(ignores_case_ ? in_lower_case(line) : line);
  }

  std::vector<std::string> reference_words(const std::string& line) const {
    std::vector<std::string> words = words_of(line);
    std::ranges::replace(words, "<unk>", "<unk> that nothing matches");
    return words;
  }

  OptionGroup in_;
  std::string hypotheses_ = in_.text("sys|s", "-", "the translations, a line each; - for standard input");
  std::optional<std::string> references_ = in_.text("ref|r", "their references");
  std::int64_t order_ = in_.integer("order|o", 4, "the longest n-grams that count", {1, 4});
  bool ignores_case_ = in_.flag("ignore-case", "compare in lower case");
  bool uses_sacrebleu_ = in_.flag("sacrebleu", "tokenise and smooth as sacreBLEU does, for detokenised text");
  bool by_sentence_ = in_.flag("sentence-bleu", "score each line on its own, with add-one smoothing");
};

}  // namespace

std::unique_ptr<Command> configure_score(Options& options) { return std::make_unique<Score>(options); }

}  // namespace ckpt::train
