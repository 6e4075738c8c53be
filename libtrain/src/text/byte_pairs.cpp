#include "text/byte_pairs.h"

#include <fmt/format.h>
#include <tbb/enumerable_thread_specific.h>

#include <algorithm>
#include <array>
#include <queue>

#include "ckpt/error.h"
#include "support/strings.h"
#include "text/pattern.h"

namespace ckpt::train {
namespace {

/// Merges never cross these words. Every character is in one.
constexpr std::string_view word_expression =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
    R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

constexpr std::size_t most_cached_words = 1 << 17;
constexpr std::size_t longest_cached_word = 64;
constexpr Token no_token = -1;

/// Symbols spell each byte as a visible letter: its own in Latin-1, or else the next from U+0100 on.
constexpr std::array<char32_t, 256> letters = [] {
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
    const auto byte = std::ranges::find(letters, *letter) - letters.begin();
    if (byte == std::ssize(letters)) return std::string(symbol);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

/// How many bytes at the front of `bytes`, which is no character, could have begun one. At least 1.
std::size_t broken_character_size(std::string_view bytes) {
  for (std::size_t size = std::min<std::size_t>(bytes.size(), 3); size > 1; --size) {
    const std::string completed = std::string(bytes.substr(0, size)) + "\x80\x80";
    if (std::string_view rest = completed; take_utf8(rest)) return size;
  }
  return 1;
}

/// A model may stop in the middle of a character.
std::string replace_broken_characters(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto letter = take_utf8(bytes);
    if (!letter) bytes.remove_prefix(broken_character_size(bytes));
    append_utf8(text, letter.value_or(U'\ufffd'));
  }
  return text;
}

/// Applies the merge of lowest rank, leftmost first, until none is left. A heap keeps long words quick.
Tokens merge_pairs(Tokens tokens, const BytePairRules& rules) {
  struct Candidate {
    std::int32_t rank;
    std::int64_t left;
    auto operator<=>(const Candidate&) const = default;
  };
  struct Neighbours {
    std::int64_t previous;
    std::int64_t next;
  };
  const std::int64_t size = std::ssize(tokens);
  std::vector<Neighbours> links(size);
  const auto merge_at = [&](std::int64_t left) -> const BytePairRules::Merge* {
    if (left < 0 || links[left].next == size) return nullptr;
    const auto found = rules.merges.find(BytePairRules::pair(tokens[left], tokens[links[left].next]));
    return found == rules.merges.end() ? nullptr : &found->second;
  };
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](std::int64_t left) {
    if (const auto* merge = merge_at(left)) candidates.push({merge->rank, left});
  };
  for (std::int64_t index = 0; index < size; ++index) {
    links[index] = {index - 1, index + 1};
    offer(index);
  }
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const auto* merge = merge_at(left);
    if (!merge || merge->rank != rank) continue;  // an earlier merge took one of its halves
    const std::int64_t right = links[left].next;
    tokens[left] = merge->result;
    tokens[right] = no_token;
    links[left].next = links[right].next;
    if (links[left].next < size) links[links[left].next].previous = left;
    offer(links[left].previous);
    offer(left);
  }
  std::erase(tokens, no_token);
  return tokens;
}

/// Matches any special token, the longest first.
std::string special_expression(const BytePairRules& rules) {
  auto specials = rules.specials;
  std::ranges::sort(specials, std::greater(),
                    [&](const auto& special) { return rules.symbols[special.token].size(); });
  std::string expression;
  for (const auto& special : specials)
    expression += fmt::format(R"(\Q{}\E|)", replace_all(rules.symbols[special.token], R"(\E)", R"(\E\\E\Q)"));
  return expression + "(*FAIL)";
}

/// As leading_space, but by Unicode's list, which lacks the four separators that Python adds.
std::size_t leading_unicode_space(std::string_view text) {
  return text.empty() || (text.front() >= '\x1c' && text.front() <= '\x1f') ? 0 : leading_space(text);
}

std::string_view without_leading_space(std::string_view text) {
  while (const std::size_t space = leading_unicode_space(text)) text.remove_prefix(space);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  std::size_t end = 0;
  for (auto rest = without_leading_space(text); !rest.empty(); rest = without_leading_space(rest.substr(1)))
    end = text.size() - rest.size() + 1;
  return text.substr(0, end);
}

class BytePairModel : public SubwordModel {
 public:
  explicit BytePairModel(BytePairRules rules) : rules_(std::move(rules)), pieces_(rules_.symbols) {
    for (Token token = 0; token < std::ssize(pieces_); ++token) {
      if (!rules_.numbers_like_a_dictionary()) pieces_[token] = std::to_string(token);
      if (split_words(pieces_[token]) != std::vector{pieces_[token]}) {
        throw Error(rules_.path,
                    fmt::format("token {} holds white space, which no word of a dictionary may", token));
      }
      tokens_of_pieces_.emplace(pieces_[token], token);
    }
    for (const char32_t letter : letters) {
      std::string symbol;
      append_utf8(symbol, letter);
      const auto found = rules_.tokens.find(symbol);
      tokens_of_bytes_.push_back(found == rules_.tokens.end() ? no_token : found->second);
    }
  }

  std::string encode(std::string_view line) const override {
    Workspace& workspace = workspaces_.local();
    std::string pieces;
    while (const auto symbol = rules_.specials.empty() ? std::nullopt : workspace.specials.find(line)) {
      const Token token = rules_.tokens.find(*symbol)->second;
      const auto special = *std::ranges::find(rules_.specials, token, &BytePairRules::Special::token);
      std::string_view before(line.data(), symbol->data());
      line.remove_prefix(before.size() + symbol->size());
      if (special.takes_space_before) before = without_trailing_space(before);
      if (special.takes_space_after) line = without_leading_space(line);
      append_plain_text(before, workspace, pieces);
      pieces += pieces_[token] + ' ';
    }
    append_plain_text(line, workspace, pieces);
    if (!pieces.empty()) pieces.pop_back();
    return pieces;
  }

  std::string decode(std::string_view pieces) const override {
    std::string bytes;
    for_each_word(pieces, [&](std::string_view piece) {
      const auto found = tokens_of_pieces_.find(piece);
      bytes +=
          found == tokens_of_pieces_.end() ? std::string(piece) : bytes_of(rules_.symbols[found->second]);
    });
    return replace_broken_characters(bytes);
  }

  bool knows(std::string_view piece) const override { return tokens_of_pieces_.contains(piece); }

  std::span<const std::string> numbered_pieces() const override {
    return rules_.numbers_like_a_dictionary() ? pieces_ : std::span<const std::string>();
  }

 private:
  struct Workspace {
    Pattern specials;
    Pattern words{word_expression};
    WordMap<std::string> pieces_of_words{};
  };

  void append_plain_text(std::string_view text, Workspace& workspace, std::string& pieces) const {
    if (rules_.adds_leading_space && !text.empty() && !text.starts_with(' '))
      return append_plain_text(' ' + std::string(text), workspace, pieces);
    WordMap<std::string>& cache = workspace.pieces_of_words;
    while (const auto word = workspace.words.find(text)) {
      text.remove_prefix(word->size());
      if (const auto cached = cache.find(*word); cached != cache.end()) {
        pieces += cached->second;
      } else if (word->size() > longest_cached_word) {
        pieces += cut(*word);
      } else {
        if (cache.size() == most_cached_words) cache.clear();
        pieces += cache.emplace(*word, cut(*word)).first->second;
      }
    }
  }

  /// The pieces of a word, each followed by a space.
  std::string cut(std::string_view word) const {
    Tokens tokens;
    for (const unsigned char byte : word) {
      if (tokens.emplace_back(tokens_of_bytes_[byte]) == no_token)
        throw Error(rules_.path,
                    fmt::format("it has no token for the byte 0x{:02x}, which the text holds", byte));
    }
    std::string pieces;
    for (const Token token : merge_pairs(std::move(tokens), rules_)) pieces.append(pieces_[token]) += ' ';
    return pieces;
  }

  BytePairRules rules_;
  std::vector<std::string> pieces_;
  WordMap<Token> tokens_of_pieces_;
  Tokens tokens_of_bytes_;
  mutable tbb::enumerable_thread_specific<Workspace> workspaces_{
      [this] { return Workspace{Pattern(special_expression(rules_))}; }};
};

}  // namespace

std::unique_ptr<SubwordModel> make_byte_pair_model(BytePairRules rules) {
  return std::make_unique<BytePairModel>(std::move(rules));
}

}  // namespace ckpt::train
