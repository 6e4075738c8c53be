#include "search/translation_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numbers>
#include <numeric>

#include "data/sentence_text.h"
#include "support/strings.h"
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

/// As in fairseq, </s> has no link on either side.
std::vector<Link> hard_alignment(const Generation& generation, std::size_t rank) {
  std::vector<Link> links;
  const Tokens& source = generation.sample.source;
  const Tokens& target = generation.hypotheses[rank].tokens;
  for (std::int64_t step = 0; step < std::ssize(target); ++step) {
    const std::vector<float>& weights = generation.attention[rank][step];
    std::int64_t best = -1;
    for (std::int64_t place = 0; place < std::ssize(source); ++place)
      if (source[place] != eos_token && (best < 0 || weights[place] > weights[best])) best = place;
    if (best >= 0 && target[step] != generation.sample.end) links.push_back({best, step});
  }
  return links;
}

std::string alignment_text(const Generation& generation, std::size_t rank, bool is_soft) {
  std::vector<std::string> parts;
  if (is_soft) {
    for (const std::vector<float>& weights : generation.attention[rank])
      parts.push_back(fmt::format("{:.6f}", fmt::join(weights, ",")));
  } else {
    for (const Link& link : hard_alignment(generation, rank))
      parts.push_back(fmt::format("{}-{}", link.source, link.target));
  }
  return join(parts, " ");
}

}  // namespace

TranslationReport::TranslationReport(const Task& task, const ReportOptions& options, Tokenizer source,
                                     Tokenizer target)
    : task_(task), options_(options), source_(std::move(source)), target_(std::move(target)) {}

TranslationReport::Text TranslationReport::text_of(const Tokens& tokens, Side side, std::string_view unknown,
                                                   const Tokens& hidden) const {
  const Dictionary& dictionary = side == Side::source ? task_.source_dictionary() : task_.target_dictionary();
  const Tokenizer& tokenizer = side == Side::source ? source_ : target_;
  Text text{sentence_text(tokens, dictionary, unknown), sentence_text(tokens, dictionary, unknown, hidden)};
  if (options_.post_process) text.processed = options_.post_process(text.processed);
  // Once a post-process has made words, decoding them as pieces would run them together.
  text.detokenized =
      options_.post_process ? tokenizer.detokenize(text.processed) : tokenizer.decode(text.processed);
  return text;
}

TranslationReport::Text TranslationReport::source_text(const Sample& sample) const {
  return text_of(sample.source, Side::source, "<unk>", {});
}

TranslationReport::Text TranslationReport::target_text(const Sample& sample, Tokens tokens,
                                                       std::string_view unknown) const {
  Tokens hidden;
  if (task_.goal() == Goal::next_tokens) {
    tokens.insert(tokens.begin(), sample.start);  // it may be the prompt's first
  } else {
    if (!options_.shows_prefix) hidden = sample.prefix;
    std::erase(tokens, sample.end);
  }
  return text_of(tokens, Side::target, unknown, hidden);
}

std::string TranslationReport::hypothesis_lines(const Generation& generation) const {
  const std::int64_t id = generation.sample.id;
  std::string lines;
  for (std::size_t rank = 0; rank < generation.hypotheses.size(); ++rank) {
    const Hypothesis& hypothesis = generation.hypotheses[rank];
    const Text text = target_text(generation.sample, hypothesis.tokens);
    lines += fmt::format("H-{0}\t{1}\t{2}\nD-{0}\t{1}\t{3}\nP-{0}\t{4:.4f}\n", id,
                         static_cast<double>(in_bits(hypothesis.score)), text.processed, text.detokenized,
                         fmt::join(token_scores(hypothesis), " "));
    if (options_.alignment)
      lines += fmt::format("A-{}\t{}\n", id, alignment_text(generation, rank, options_.alignment == "soft"));
  }
  return lines;
}

std::string TranslationReport::generate_lines(const Generation& generation) const {
  const Sample& sample = generation.sample;
  if (generation.hypotheses.empty()) return "";
  std::string lines = fmt::format("S-{}\t{}\n", sample.id, source_text(sample).detokenized);
  if (!sample.target.empty())
    lines += fmt::format("T-{}\t{}\n", sample.id, target_text(sample, sample.target, "<<unk>>").detokenized);
  return lines + hypothesis_lines(generation);
}

std::string TranslationReport::interactive_lines(const Generation& generation) const {
  const Sample& sample = generation.sample;
  if (generation.hypotheses.empty()) return "";
  std::string lines = fmt::format("S-{0}\t{1}\nW-{0}\t{2:.3f}\tseconds\n", sample.id,
                                  source_text(sample).processed, generation.seconds);
  for (const Tokens& phrase : generation.constraints)
    lines += fmt::format("C-{}\t{}\n", sample.id, target_text(sample, phrase).processed);
  return lines + hypothesis_lines(generation);
}

std::vector<Translation> TranslationReport::translations(const Generation& generation) const {
  std::vector<Translation> all;
  for (const Hypothesis& hypothesis : generation.hypotheses) {
    Translation translation{.text = target_text(generation.sample, hypothesis.tokens).detokenized,
                            .score = in_bits(hypothesis.score),
                            .token_scores = token_scores(hypothesis)};
    for (const Token token : hypothesis.tokens)
      translation.tokens.push_back(task_.target_dictionary().symbol(token));
    if (options_.alignment) translation.alignment = hard_alignment(generation, all.size());
    all.push_back(std::move(translation));
  }
  return all;
}

void TranslationReport::score(const Generation& generation, Bleu& bleu, Bleu::Flavour flavour) const {
  const auto words_of = [&](const Tokens& tokens, std::string_view unknown) {
    const Text text = target_text(generation.sample, tokens, unknown);
    if (flavour == Bleu::Flavour::sacrebleu) return tokenize_13a(text.detokenized);
    // fairseq scores the symbols themselves, language token and all, unless it has joined subwords.
    return split_words(options_.post_process ? text.detokenized : text.symbols);
  };
  bleu.add(words_of(generation.sample.target, Bleu::unknown_in_reference),
           words_of(generation.hypotheses.front().tokens, Bleu::unknown_in_hypothesis));
}

}  // namespace ckpt::train
