#include "tokenizers/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ckpt/error.h"
#include "io/dictionary_file.h"
#include "vocabulary/bpe_codes.h"
#include "vocabulary/byte_pair_rules.h"
#include "vocabulary/sentencepiece_file.h"

namespace ckpt {

TokenizerSpec TokenizerSpec::sentencepiece(const std::filesystem::path& model) {
  if (!exists(model)) throw Error(model, "there is no such SentencePiece model");
  TokenizerSpec spec{.subwords = Subwords::sentencepiece, .model_file = "sentencepiece.model"};
  SentencePieceFile::read({model, spec.files[spec.model_file] = read_binary_file(model)});
  return spec;
}

TokenizerSpec TokenizerSpec::byte_level(const std::filesystem::path& vocabulary,
                                        const std::filesystem::path& merges) {
  TokenizerSpec spec{.subwords = Subwords::byte_level, .model_file = "vocab.json"};
  const std::string& symbols = spec.files[spec.model_file] = read_text_file(vocabulary);
  BytePairRules::read({vocabulary, symbols}, {merges, spec.files["merges.txt"] = read_text_file(merges)});
  return spec;
}

TokenizerSpec TokenizerSpec::bpe_codes(Subwords kind, const std::filesystem::path& codes) {
  TokenizerSpec spec{.subwords = kind, .model_file = "bpecodes"};
  BpeCodes::read({codes, spec.files[spec.model_file] = read_text_file(codes)});
  return spec;
}

std::string describe(const TokenizerSpec& tokenizer) {
  constexpr std::array names{"no tokenizer", "SentencePiece", "byte-level BPE", "subword-nmt", "fastBPE"};
  std::string subwords = names.at(static_cast<std::size_t>(tokenizer.subwords));
  if (!tokenizer.moses) return subwords;
  return tokenizer.subwords == Subwords::none ? "Moses" : "Moses, then " + subwords;
}

std::optional<Vocabulary> own_vocabulary(const TokenizerSpec& tokenizer) {
  if (tokenizer.subwords != Subwords::byte_level) return std::nullopt;
  BytePairRules rules = BytePairRules::read(tokenizer);
  if (!rules.numbers_like_a_dictionary()) return std::nullopt;
  std::vector<std::int64_t> counts(rules.symbols.size());
  return Vocabulary{std::move(rules.symbols), std::move(counts), tokenizer};
}

void Vocabulary::append(std::string symbol, std::int64_t count) {
  symbols.push_back(std::move(symbol));
  counts.push_back(count);
}

void Vocabulary::pad_to(std::int64_t rows) {
  if (size() >= rows) return;
  const std::unordered_set<std::string> taken(symbols.begin(), symbols.end());
  for (int number = 0; size() < rows; ++number)
    if (std::string filler = fmt::format("madeupword{:04}", number); !taken.contains(filler))
      append(std::move(filler));
}

std::vector<std::int32_t> Vocabulary::huggingface_ids() const {
  std::vector<std::int32_t> ids(huggingface_specials.begin(), huggingface_specials.end());
  for (std::int32_t id = 0; ids.size() < symbols.size(); ++id)
    if (std::ranges::count(huggingface_specials, id) == 0) ids.push_back(id);
  return ids;
}

std::string Vocabulary::dictionary_text() const {
  std::unordered_set<std::string_view> seen(special_symbols.begin(), special_symbols.end());
  std::string text;
  for (std::size_t id = special_symbols.size(); id < symbols.size(); ++id)
    text += fmt::format("{} {}{}\n", symbols[id], counts[id],
                        seen.insert(symbols[id]).second ? "" : overwrite_mark);
  return text;
}

}  // namespace ckpt
