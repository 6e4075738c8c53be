#include "preprocess/sentences.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "data/token_file.h"

namespace ckpt::train {
namespace {

bool ends_in_mask(const SubwordModel* subwords) {
  return subwords && !subwords->numbered_pieces().empty() &&
         subwords->numbered_pieces().back() == mask_symbol;
}

}  // namespace

std::filesystem::path find_text_file(const std::filesystem::path& path) {
  for (const std::filesystem::path& candidate : {path, with_extension(path, ".gz")}) {
    if (is_regular_file(candidate)) return candidate;
    if (exists(candidate))
      throw Error(candidate, "this is not a regular file, and the text must be read twice");
  }
  throw Error(path, "there is no such file, with or without .gz");
}

void WordCounter::add(std::string_view line) {
  WordCounts& counts = counts_by_thread_.local();
  for_each_word(subwords_ ? subwords_->encode(line) : line, [&](std::string_view word) {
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

void Sentences::add(std::string_view line, const SubwordModel* subwords, const Dictionary& dictionary) {
  const std::size_t start = tokens.size();
  dictionary.encode(subwords ? subwords->encode(line) : line, tokens);
  lengths.push_back(static_cast<std::int32_t>(tokens.size() - start));
}

std::string describe_tokens(std::int64_t tokens, std::int64_t unknown_tokens) {
  return fmt::format("{}, {:.3g}% replaced by <unk>", format_count(tokens, "token"),
                     100.0 * static_cast<double>(unknown_tokens) / static_cast<double>(std::max(tokens, 1L)));
}

std::optional<Dictionary> given_dictionary(const std::optional<std::filesystem::path>& file,
                                           const SubwordModel* subwords) {
  if (file) {
    Dictionary dictionary = Dictionary::read(*file);
    if (subwords) blaming(*file, [&] { check_pieces(dictionary, *subwords); });
    return dictionary;
  }
  if (!subwords || subwords->numbered_pieces().empty()) return std::nullopt;
  const auto pieces = subwords->numbered_pieces();
  Dictionary dictionary;
  for (const std::string& piece : pieces.first(pieces.size() - (ends_in_mask(subwords) ? 1 : 0)))
    dictionary.add(piece);
  return dictionary;
}

void protect_dictionary(const std::filesystem::path& path, const Dictionary& replacement) {
  if (exists(path) && !Dictionary::read(path).same_symbols(replacement))
    throw Error(path,
                "a different dictionary is already there. Reuse it with --srcdict, --tgtdict or --labeldict, "
                "choose another --destdir, or replace it with --force");
}

Dictionary with_mask(Dictionary dictionary, const SubwordModel* subwords) {
  if (ends_in_mask(subwords)) dictionary.add(mask_symbol);
  return dictionary;
}

}  // namespace ckpt::train
