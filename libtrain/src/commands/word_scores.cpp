#include "commands/word_scores.h"

#include <algorithm>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"

namespace ckpt::train {

WordScores::WordScores(const Dictionary& dictionary, WordScoreOptions options)
    : dictionary_(dictionary), options_(std::move(options)) {
  if (options_.post_process && options_.post_process != "subword_nmt" && options_.post_process != "@@ ")
    throw Error("--post-process: only the pieces of subword_nmt, which end in @@, can be scored as words");
}

std::vector<WordScores::Word> WordScores::words_of(std::span<const Token> tokens,
                                                   std::span<const float> nll) const {
  constexpr std::string_view joiner = "@@";
  std::vector<Word> words;
  bool goes_on = false;
  for (std::size_t index = !tokens.empty() && tokens.front() == bos_token ? 1 : 0; index < tokens.size();
       ++index) {
    Word& word = goes_on ? words.back() : words.emplace_back();
    word.text += dictionary_.symbol(tokens[index]);
    word.log_prob -= nll[index];
    goes_on = options_.post_process && word.text.ends_with(joiner);
    if (goes_on) word.text.resize(word.text.size() - joiner.size());
    word.has_pieces |= goes_on;
  }
  return words;
}

void WordScores::add(std::int64_t sample, std::span<const Token> tokens, std::span<const float> nll) {
  const std::vector<Word> words = words_of(tokens, nll);
  std::string line = std::to_string(sample);
  for (std::size_t index = 0; index < words.size(); ++index) {
    const Word& word = words[index];
    ++count_;
    nll_ -= word.log_prob;
    if (options_.prints_words)
      line += fmt::format("{}{} [{:f}]", index == 0 ? ' ' : '\t', printable(word.text), word.log_prob);
    if (!options_.prints_statistics) continue;
    Statistics& own = statistics_[word.text];
    ++own.count;
    own.log_prob += word.log_prob;
    own.has_pieces = word.has_pieces;
    if (index + 1 == words.size()) continue;
    ++own.next_count;
    own.next_log_prob += words[index + 1].log_prob;
  }
  if (options_.prints_words) print_output(line + '\n');
}

void WordScores::print_statistics() const {
  std::vector<std::pair<std::string, Statistics>> rows(statistics_.begin(), statistics_.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.count; });
  for (const auto& [text, own] : rows)
    print_output(fmt::format("{}\t{}\t{}\t{}\t{}\t{}\n", printable(text), own.count, own.log_prob,
                             own.has_pieces ? "True" : "False", own.next_log_prob, own.next_count));
}

}  // namespace ckpt::train
