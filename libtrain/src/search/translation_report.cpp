#include "search/translation_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numbers>
#include <numeric>
#include <ranges>

#include "data/sentence_text.h"
#include "text/tokenizers.h"

namespace ckpt::train {
namespace {

float in_bits(float nats) { return nats / std::numbers::ln2_v<float>; }

std::vector<float> token_scores(const Hypothesis& hypothesis) {
  std::vector<float> scores(hypothesis.running_scores.size());
  std::adjacent_difference(hypothesis.running_scores.begin(), hypothesis.running_scores.end(),
                           scores.begin());
  std::ranges::transform(scores, scores.begin(), in_bits);
  return scores;
}

}  // namespace

TranslationReport::TranslationReport(const Task& task, const ReportOptions& options, Tokenizer source,
                                     Tokenizer target)
    : task_(task), options_(options), source_(std::move(source)), target_(std::move(target)) {}

TranslationReport::Text TranslationReport::text_of(const Tokens& tokens, Side side, std::string_view unknown,
                                                   const Tokens& prefix) const {
  const Dictionary& dictionary = side == Side::source ? task_.source_dictionary() : task_.target_dictionary();
  const Tokenizer& tokenizer = side == Side::source ? source_ : target_;
  Text text{sentence_text(tokens, dictionary, unknown),
            sentence_text(tokens, dictionary, unknown, options_.shows_prefix ? Tokens() : prefix)};
  if (options_.post_process) text.processed = options_.post_process(text.processed);
  // Once a post-process has made words, decoding them as pieces would run them together.
  text.detokenized =
      options_.post_process ? tokenizer.detokenize(text.processed) : tokenizer.decode(text.processed);
  return text;
}

std::vector<std::string> TranslationReport::scored_words(const Tokens& tokens, std::string_view unknown,
                                                         const Tokens& prefix) const {
  const Text text = text_of(tokens, Side::target, unknown, prefix);
  if (options_.uses_sacrebleu) return tokenize_13a(text.detokenized);
  // fairseq scores the symbols themselves, language token and all, unless it has joined subwords.
  return split_words(options_.post_process ? text.detokenized : text.symbols);
}

std::string TranslationReport::add(const Sample& sample, std::span<const Hypothesis> hypotheses) {
  const auto target_text = [&](const Tokens& tokens, std::string_view unknown) {
    return text_of(tokens, Side::target, unknown, sample.prefix);
  };
  std::string lines =
      fmt::format("S-{}\t{}\n", sample.id, text_of(sample.source, Side::source, "<unk>", {}).detokenized);
  if (!sample.target.empty()) {
    lines += fmt::format("T-{}\t{}\n", sample.id, target_text(sample.target, "<<unk>>").detokenized);
    if (!bleu_) bleu_.emplace(options_.uses_sacrebleu ? Bleu::Flavour::sacrebleu : Bleu::Flavour::fairseq);
    bleu_->add(scored_words(sample.target, Bleu::unknown_in_reference, sample.prefix),
               scored_words(hypotheses.front().tokens, Bleu::unknown_in_hypothesis, sample.prefix));
  }
  for (const Hypothesis& hypothesis : hypotheses | std::views::take(options_.nbest)) {
    const Text text = target_text(hypothesis.tokens, "<unk>");
    lines += fmt::format("H-{0}\t{1}\t{2}\nD-{0}\t{1}\t{3}\nP-{0}\t{4:.4f}\n", sample.id,
                         static_cast<double>(in_bits(hypothesis.score)), text.processed, text.detokenized,
                         fmt::join(token_scores(hypothesis), " "));
  }
  return options_.quiet ? "" : lines;
}

std::optional<std::string> TranslationReport::score() const {
  return bleu_ ? std::optional(bleu_->summary()) : std::nullopt;
}

}  // namespace ckpt::train
