#include "preprocess/sentences.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "data/token_file.h"

namespace ckpt::train {
namespace {

bool ends_in_mask(const TextSide& side) {
  return side.has_own_vocabulary && side.vocabulary && side.vocabulary->symbols.back() == mask_symbol;
}

}  // namespace

Dictionary TextSide::make_dictionary(const WordCounts& counts) const {
  Vocabulary result = vocabulary ? *vocabulary : Dictionary::from_counts(counts, limits).vocabulary();
  result.tokenizer = tokenizer;
  if (ends_in_mask(*this)) {
    result.symbols.pop_back();
    result.counts.pop_back();
  }
  if (lacks_counts) {
    for (Token token = special_token_count; token < result.size(); ++token)
      if (const auto found = counts.find(result.symbols[token]); found != counts.end())
        result.counts[token] = found->second;
    result.pad_to(limits.padded(result.size()));
  }
  return Dictionary(std::move(result));
}

Dictionary TextSide::with_mask(Dictionary dictionary) const {
  if (ends_in_mask(*this)) dictionary.add(mask_symbol);
  return dictionary;
}

void learn_subwords(std::span<TextSide> sides, const LineSample& sample,
                    const SentencePieceTraining& training) {
  const Vocabulary learned = learn_sentencepiece(sample.lines(), training);
  for (TextSide& side : sides) {
    const std::optional<MosesOptions> moses = side.tokenizer.moses;
    side.tokenizer = learned.tokenizer;
    side.tokenizer.moses = moses;
    side.codec = {side.tokenizer, TextCodec::Choice::flags};
    side.vocabulary = learned;
    side.lacks_counts = true;
  }
}

std::filesystem::path find_text_file(const std::filesystem::path& path) {
  for (const std::filesystem::path& candidate : {path, with_extension(path, ".gz")}) {
    if (is_regular_file(candidate)) return candidate;
    if (exists(candidate))
      throw Error(candidate, "this is not a regular file, and the text must be read twice");
  }
  throw Error(path, "there is no such file, with or without .gz");
}

void WordCounter::add(std::string_view line, const TextCodec& codec) {
  WordCounts& counts = counts_by_thread_.local();
  for_each_word(codec.has_tokenizer() ? codec.pieces(line) : line, [&](std::string_view word) {
    auto found = counts.find(word);
    if (found == counts.end()) found = counts.emplace(word, 0).first;
    ++found->second;
  });
}

WordCounts WordCounter::total() const {
  WordCounts total;
  for (const WordCounts& counts : counts_by_thread_)
    for (const auto& [word, count] : counts) total[word] += count;
  return total;
}

void Sentences::add(std::string_view line, const TextCodec& codec, const Dictionary& dictionary) {
  const std::size_t start = tokens.size();
  dictionary.encode(codec.has_tokenizer() ? codec.pieces(line) : line, tokens);
  lengths.push_back(static_cast<std::int32_t>(tokens.size() - start));
}

std::string describe_tokens(std::int64_t tokens, std::int64_t unknown_tokens) {
  return fmt::format("{}, {:.3g}% replaced by <unk>", format_count(tokens, "token"),
                     100.0 * static_cast<double>(unknown_tokens) / static_cast<double>(std::max(tokens, 1L)));
}

}  // namespace ckpt::train
