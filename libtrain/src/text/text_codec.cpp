#include "text/text_codec.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

constexpr std::string_view sentencepiece_space = "\u2581";
constexpr std::string_view byte_level_space = "\u0120";

bool ends_in_comma_or_stop(std::string_view word) {
  return word.size() > 1 && (word.ends_with(',') || word.ends_with('.'));
}

bool is_number(std::string_view word) { return parse_integer(word).has_value(); }

std::string quoted_start(std::string_view line) { return '\'' + printable(line.substr(0, 40)) + '\''; }

}  // namespace

TextCodec::TextCodec(const TokenizerSpec& spec, Choice choice, const Dictionary* dictionary)
    : tokenizer_(spec), dictionary_(dictionary), has_tokenizer_(!spec.empty()), has_moses_(spec.moses) {
  if (choice == Choice::flags) return;
  if (spec.subwords == Subwords::sentencepiece) piece_mark_ = sentencepiece_space;
  if (spec.subwords == Subwords::subword_nmt || spec.subwords == Subwords::fastbpe)
    piece_mark_ = spec.separator + ' ';
  if (dictionary && spec.subwords == Subwords::none) traces_ = traces_in(*dictionary);
}

TextCodec::Traces TextCodec::traces_in(const Dictionary& dictionary) {
  const auto share = [&](const auto& matches) {
    return static_cast<double>(std::ranges::count_if(dictionary.vocabulary().symbols, matches)) /
           dictionary.size();
  };
  const auto starts_with = [](std::string_view mark) {
    return [mark](std::string_view symbol) { return symbol.starts_with(mark); };
  };
  if (share(starts_with(sentencepiece_space)) > 0.1) return Traces::sentencepiece;
  if (share(starts_with(byte_level_space)) > 0.01 || share(is_number) > 0.9) return Traces::byte_level;
  if (share([](std::string_view symbol) { return symbol.ends_with("@@"); }) > 0.02)
    return Traces::continuation_marks;
  const bool has_marks = dictionary.find(",") || dictionary.find(".");
  return has_marks && share(ends_in_comma_or_stop) < 0.02 ? Traces::split_punctuation : Traces::none;
}

/// Tokenized text may hold a word that the dictionary lacks, too, so that alone proves nothing.
bool TextCodec::is_raw(std::string_view line) const {
  const std::vector<std::string> words = split_words(line);
  std::int64_t unknown = 0;
  bool has_attached_punctuation = false;
  for (const std::string& word : words) {
    if (dictionary_->find(word)) continue;
    unknown += is_number(word) ? 0 : 1;
    // An abbreviation keeps its stop in tokenized text, but not at the end of a sentence.
    has_attached_punctuation |= ends_in_comma_or_stop(word) &&
                                (word.ends_with(',') || &word == &words.back()) &&
                                dictionary_->find(word.substr(0, word.size() - 1));
  }
  switch (traces_) {
    case Traces::sentencepiece: return unknown > 0 && !contains(line, sentencepiece_space);
    case Traces::byte_level: return unknown > 0 && !contains(line, byte_level_space);
    case Traces::continuation_marks:
      return !contains(line, "@@") && (unknown > 1 || has_attached_punctuation);
    default: return has_attached_punctuation;
  }
}

std::string TextCodec::pieces(std::string_view line) const {
  if (!piece_mark_.empty() && contains(line, piece_mark_)) {
    if (!has_moses_) return std::string(line);
    // The lines around it that happen to have no mark would be escaped twice.
    throw Error(fmt::format("{} is tokenized already, and would be tokenized again", quoted_start(line)),
                Hint{"give raw text, or --bpe none"});
  }
  std::string pieces = tokenizer_.encode(line);
  if (traces_ == Traces::none || !is_raw(pieces)) return pieces;
  constexpr std::array flags{"", "--sentencepiece-model", "--hf-tokenizer or --gpt2-encoder-json",
                             "--bpe-codes, and --tokenizer moses if that was used", "--tokenizer moses"};
  throw Error(fmt::format("{} is raw text, but the model was trained on tokenized text and does not hold the "
                          "tokenizer",
                          quoted_start(line)),
              Hint{fmt::format("give {}; or --bpe none to take the text as it is",
                               flags.at(static_cast<std::size_t>(traces_)))});
}

Tokens TextCodec::encode(std::string_view line) const {
  Tokens tokens;
  dictionary_->encode(pieces(line), tokens);
  return tokens;
}

void check_pieces(const Dictionary& dictionary, const Tokenizer& tokenizer) {
  Token known = 0;
  Token foreign = 0;
  for (Token token = special_token_count; token < dictionary.size(); ++token)
    if (!dictionary.is_filler(token)) ++(tokenizer.knows(dictionary.symbol(token)) ? known : foreign);
  if (foreign <= known) return;
  throw Error(
      fmt::format("only {} of the dictionary's {} words are pieces of this BPE", known, known + foreign),
      Hint{"give the one that the dictionary was made with. fairseq's dict.txt of numbers goes with "
           "GPT-2's encoder.json, and RoBERTa's vocab.json with the dictionary that preprocess writes"});
}

}  // namespace ckpt::train
