#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ckpt/error.h"
#include "support/strings.h"
#include "tokenizer/added_token_finder.h"
#include "tokenizer/merge_pairs.h"
#include "tokenizer/subword_model.h"

namespace ckpt {
namespace {

/// Merges never cross these words. Every character is in one.
constexpr std::string_view word_expression =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
    R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

/// Symbols spell each byte as a visible letter: its own in Latin-1, or else the next from U+0100 on.
constexpr std::array<char32_t, 256> byte_letters = [] {
  std::array<char32_t, 256> result{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < result.size(); ++byte)
    result[byte] = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad) ? byte : spare++;
  return result;
}();

/// The bytes that `symbol` spells. One with other letters was added by hand, and stands for itself.
std::string bytes_of(std::string_view symbol) {
  std::string bytes;
  for (std::string_view rest = symbol; const auto letter = take_utf8(rest);) {
    const auto byte = std::ranges::find(byte_letters, *letter) - byte_letters.begin();
    if (byte == std::ssize(byte_letters)) return std::string(symbol);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

class BytePairModel : public SubwordModel {
 public:
  explicit BytePairModel(BytePairRules rules) : rules_(std::move(rules)), specials_(rules_.specials) {
    for (BytePairRules::Id id = 0; id < std::ssize(rules_.symbols); ++id) {
      const std::string& piece = pieces_.emplace_back(rules_.piece(id));
      if (split_words(piece) != std::vector{piece})
        throw Error(rules_.path,
                    fmt::format("token {} holds white space, which no word of a dictionary may", id));
      ids_of_pieces_.emplace(piece, id);
    }
    for (const char32_t letter : byte_letters) {
      std::string symbol;
      append_utf8(symbol, letter);
      const auto found = rules_.ids.find(symbol);
      ids_of_bytes_.push_back(found == rules_.ids.end() ? no_token : found->second);
    }
  }

  std::string encode(std::string_view line) const override {
    std::string pieces;
    specials_.split(line, [&](std::string_view text, const AddedToken* token) {
      append_plain_text(text, pieces);
      if (token) pieces += pieces_[token->id] + ' ';
    });
    if (!pieces.empty()) pieces.pop_back();
    return pieces;
  }

  std::string decode(std::string_view pieces) const override {
    std::string bytes;
    for_each_word(pieces, [&](std::string_view piece) {
      const auto found = ids_of_pieces_.find(piece);
      bytes += found == ids_of_pieces_.end() ? std::string(piece) : bytes_of(rules_.symbols[found->second]);
    });
    return replace_broken_characters(bytes);
  }

  bool knows(std::string_view piece) const override { return ids_of_pieces_.contains(piece); }

 private:
  void append_plain_text(std::string_view text, std::string& pieces) const {
    if (rules_.adds_leading_space && !text.empty() && !text.starts_with(' '))
      return append_plain_text(' ' + std::string(text), pieces);
    while (const auto word = words_.find(text)) {
      text.remove_prefix(word->size());
      cache_.append(*word, pieces, std::bind_front(&BytePairModel::cut, this));
    }
  }

  /// The pieces of a word, each followed by a space.
  std::string cut(std::string_view word) const {
    PieceIds ids;
    for (const unsigned char byte : word) {
      if (ids.emplace_back(ids_of_bytes_[byte]) == no_token)
        throw Error(rules_.path,
                    fmt::format("it has no token for the byte 0x{:02x}, which the text holds", byte));
    }
    std::string pieces;
    for (const auto id : merge_pairs(std::move(ids), rules_.merges)) pieces.append(pieces_[id]) += ' ';
    return pieces;
  }

  BytePairRules rules_;
  AddedTokenFinder specials_;
  Pattern words_{word_expression};
  std::vector<std::string> pieces_;
  WordMap<BytePairRules::Id> ids_of_pieces_;
  PieceIds ids_of_bytes_;
  WordCache cache_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_byte_pair_model(const TokenizerSpec& spec) {
  return std::make_unique<BytePairModel>(BytePairRules::read(spec));
}

}  // namespace ckpt
