#include "tokenizers/vocabulary_change.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/dictionary_file.h"
#include "support/strings.h"
#include "vocabulary/added_tokens.h"
#include "vocabulary/token_parts.h"
#include "vocabulary/token_table.h"
#include "vocabulary/tokenizer_json.h"

namespace ckpt {
namespace {

using TokenSet = std::set<std::string>;

bool starts_word(std::string_view token) {
  return token.starts_with("\u0120") || token.starts_with(SentencePieceFile::space);
}

/// Where the language tokens and <mask> at the end begin. Padding may follow them.
std::size_t first_added_symbol(const std::vector<std::string>& symbols) {
  std::size_t first = symbols.size();
  for (std::size_t id = first; id-- > special_symbols.size();) {
    if (!is_control_symbol(symbols[id]) && !symbols[id].starts_with("madeupword")) break;
    if (is_control_symbol(symbols[id])) first = id;
  }
  return first;
}

class VocabularyPlanner {
 public:
  VocabularyPlanner(const TokenTable& own, const VocabularyRequest& request)
      : own_(own), request_(request), wanted_(TokenTable::at(request.wanted)), own_ids_(own.ids()) {
    const auto is_special = [&](const std::string& token) { return own.specials.contains(token); };
    while (front_ < own.model_size && is_special(own.tokens[front_])) ++front_;
    for (back_ = own.model_size; back_ > front_ && is_special(own.tokens[back_ - 1]);) --back_;
    needed_ = own.specials;
    for (const std::int64_t id : request.needed) {
      if (id < std::ssize(own.tokens) && !own.tokens[id].empty()) needed_.insert(own.tokens[id]);
    }
  }

  VocabularyChange run() && {
    if (wanted_.format == TokenList::Format::folder) return replace();
    // A tokenizer that runs SentencePiece itself has no use for the rules of a tokenizer.json.
    const bool has_rules =
        wanted_.algorithm != TokenTable::Algorithm::none &&
        (!wanted_.pieces.empty() || own_.pieces.empty() || own_.files.contains("tokenizer.json"));
    has_rules ? adopt_rules() : trim_rules();
    number_tokens(has_rules || own_.algorithm == TokenTable::Algorithm::words);
    const WordMap<std::int64_t> asked = wanted_.ids();
    for (const std::string& token : next_.tokens)
      result_.unasked += token.empty() || asked.contains(token) ? 0 : 1;
    result_.files = rewrite_token_files(own_, next_, added_);
    return std::move(result_);
  }

 private:
  std::int64_t old_id(const std::string& token) const {
    return own_ids_.contains(token) ? own_ids_.at(token) : -1;
  }

  /// A special token that is spelt otherwise takes the row of the one that had its role.
  VocabularyChange replace() {
    for (const std::string& token : wanted_.tokens) result_.old_ids.push_back(old_id(token));
    const WordMap<std::int64_t> ids = wanted_.ids();
    for (const char* role :
         {"eos_token", "bos_token", "pad_token", "unk_token", "sep_token", "cls_token", "mask_token"}) {
      if (!wanted_.roles.contains(role) || !own_.roles.contains(role) || !ids.contains(wanted_.roles[role]))
        continue;
      std::int64_t& id = result_.old_ids[ids.at(wanted_.roles[role])];
      if (id < 0) id = old_id(own_.roles.at(role));
    }
    result_.files = wanted_.files;
    return std::move(result_);
  }

  void adopt_rules() {
    const bool runs_pieces = !own_.pieces.empty() && !own_.files.contains("tokenizer.json");
    if (!runs_pieces &&
        (wanted_.algorithm != own_.algorithm || wanted_.is_byte_level != own_.is_byte_level)) {
      throw Error(
          request_.wanted, "it is another kind of tokenizer than the model's",
          Hint{"give the folder that its save_pretrained() writes, and that replaces the model's tokenizer"});
    }
    next_ = wanted_;
    if (!next_.pieces.empty() && next_.algorithm == TokenTable::Algorithm::bpe)
      next_.merges = merges_of_pieces(next_.pieces.begin()->second.pieces);
  }

  /// Gives the tokens of a list the tokenizer's spelling.
  void respell() {
    std::vector<std::string>& tokens = wanted_.tokens;
    // tokenize() leaves on a special token the space that it has swallowed.
    for (std::string& token : tokens) {
      if (old_id(token) < 0 && own_.specials.contains(replace_all(token, " ", "")))
        token = replace_all(token, " ", "");
    }
    if (!request_.old_spellings.empty()) {
      const WordMap<std::int64_t> rows = TokenTable{.tokens = request_.old_spellings}.ids();
      for (std::string& token : tokens) {
        if (rows.contains(token) && rows.at(token) < std::ssize(own_.tokens))
          token = own_.tokens[rows.at(token)];
      }
    }
    if (wanted_.format != TokenList::Format::dictionary) return;
    tokens.erase(tokens.begin(), tokens.begin() + std::ssize(special_symbols));
    std::erase_if(tokens, [&](const std::string& token) {
      return token.starts_with("madeupword") && old_id(token) < 0;
    });
    // fairseq's dictionaries list GPT-2's tokens by their ids.
    const bool has_ids =
        own_.is_byte_level && front_ == 0 && std::ranges::all_of(tokens, [&](const std::string& token) {
          return parse_integer(token) >= 0 && parse_integer(token) < std::ssize(own_.tokens);
        });
    for (std::string& token : tokens)
      token = has_ids             ? own_.tokens[*parse_integer(token)]
              : old_id(token) < 0 ? transformers_spelling(token)
                                  : token;
  }

  void trim_rules() {
    respell();
    std::vector<std::string>& tokens = wanted_.tokens;
    next_ = own_;
    next_.files.clear();
    if (own_.algorithm == TokenTable::Algorithm::words) return;
    const auto known =
        std::ranges::count_if(tokens, [&](const std::string& token) { return old_id(token) >= 0; });
    if (2 * known < std::ssize(tokens) && 2 * known < std::ssize(own_.tokens)) {
      throw Error(
          request_.wanted,
          fmt::format("only {} of its {} are the model's", known, format_count(tokens.size(), "token")),
          Hint{"list the tokens to keep as the model's tokenizer spells them, or give a tokenizer"});
    }
    TokenSet met;
    std::vector<TokenParts> cutters;
    if (!own_.merges.empty()) cutters.emplace_back(own_);
    for (const auto& [name, model] : own_.pieces) {
      if (model.algorithm == SentencePieceFile::Algorithm::bpe) cutters.emplace_back(model);
    }
    for (const std::string& token : std::vector(tokens)) {
      if (token.empty() || own_.specials.contains(token)) continue;
      if (old_id(token) < 0 && !(starts_word(token) && !own_.merges.empty())) {
        if (!starts_word(token)) added_.insert(token);
        continue;
      }
      for (const TokenParts& cutter : cutters) cutter.cut(token, met);
      if (old_id(token) < 0) add_merges(cutters.front(), token);
    }
    for (const std::string& token : own_.tokens) {
      if (met.contains(token) || spells_any_text(token)) needed_.insert(token);
    }
    // A piece with no row of its own may still be on the way to one that has.
    const TokenSet asked(tokens.begin(), tokens.end());
    for (auto& [name, model] : next_.pieces) {
      std::erase_if(model.pieces, [&](const SentencePieceFile::Piece& piece) {
        return piece.kind == SentencePieceFile::Piece::Kind::normal && !met.contains(piece.text) &&
               !asked.contains(piece.text) && !needed_.contains(piece.text);
      });
    }
  }

  /// A new token is what its old parts merge into, once no old merge applies.
  void add_merges(const TokenParts& cutter, const std::string& token) {
    TokenSet met;
    const std::vector<std::string> parts = cutter.cut(token, met);
    wanted_.tokens.insert(wanted_.tokens.end(), parts.begin(), parts.end());
    std::string whole = parts.front();
    for (std::size_t index = 1; index < parts.size(); ++index) {
      if (new_merges_.emplace(whole, parts[index]).second) next_.merges.emplace_back(whole, parts[index]);
      wanted_.tokens.push_back(whole = cutter.joined(whole, parts[index]));
    }
  }

  /// Bytes stay, so that any text can still be written.
  bool spells_any_text(std::string_view token) const {
    if (token == SentencePieceFile::space ||
        (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>')))
      return true;
    if (token.ends_with(own_.end_suffix)) token.remove_suffix(own_.end_suffix.size());
    return own_.is_byte_level && take_utf8(token) && token.empty();
  }

  void number_tokens(bool may_keep_ids) {
    const WordMap<std::int64_t> ids = wanted_.ids();
    const bool keeps_ids = may_keep_ids && std::ranges::all_of(needed_, [&](const std::string& token) {
                             // A tokenizer's class may know the ids of the first special tokens.
                             const bool is_pinned = std::cmp_less(old_id(token), front_) &&
                                                    own_.algorithm != TokenTable::Algorithm::words;
                             return ids.contains(token) && (!is_pinned || ids.at(token) == old_id(token));
                           });
    const auto append = [&](const std::string& token, std::int64_t id) {
      next_.tokens.push_back(token);
      result_.old_ids.push_back(id);
    };
    next_.tokens.clear();
    if (keeps_ids) {
      for (const std::string& token : wanted_.tokens) append(token, old_id(token));
      next_.model_size = wanted_.model_size;
      return;
    }
    TokenSet placed(own_.tokens.begin() + static_cast<std::ptrdiff_t>(back_), own_.tokens.end());
    const auto place = [&](const std::string& token) {
      if (!token.empty() && placed.insert(token).second) append(token, old_id(token));
    };
    for (std::size_t id = 0; id < front_; ++id) place(own_.tokens[id]);
    std::ranges::for_each(wanted_.tokens, place);
    for (const std::string& token : own_.tokens) {
      if (needed_.contains(token)) place(token);
    }
    next_.model_size = next_.tokens.size() + own_.model_size - back_;
    for (std::size_t id = back_; id < own_.tokens.size(); ++id)
      append(own_.tokens[id], static_cast<std::int64_t>(id));
  }

  const TokenTable& own_;
  const VocabularyRequest& request_;
  TokenTable wanted_;
  WordMap<std::int64_t> own_ids_;
  /// The old ids from `front_` to `back_` lie between the special tokens at either end.
  std::size_t front_ = 0;
  std::size_t back_ = 0;
  TokenSet needed_;
  TokenSet added_;
  std::set<std::pair<std::string, std::string>> new_merges_;
  TokenTable next_;
  VocabularyChange result_;
};

}  // namespace

VocabularyChange change_vocabulary(const FileContents& files, const std::filesystem::path& folder,
                                   const VocabularyRequest& request) {
  const TokenTable own = TokenTable::of_files({files, folder});
  return VocabularyPlanner(own, request).run();
}

std::vector<std::int64_t> change_vocabulary(Vocabulary& vocabulary, std::size_t listed,
                                            const std::filesystem::path& wanted) {
  const TokenList list = read_token_list(wanted);
  Vocabulary next;
  if (list.format == TokenList::Format::dictionary) {
    next = read_vocabulary(wanted);
  } else if (list.format == TokenList::Format::list || list.format == TokenList::Format::sentencepiece) {
    TokenSet seen(next.symbols.begin(), next.symbols.end());
    for (const std::string& token : list.tokens) {
      if (!token.empty() && seen.insert(token).second) next.append(token);
    }
    if (list.format == TokenList::Format::sentencepiece)
      next.tokenizer = TokenizerSpec::sentencepiece(wanted);
  } else if (const auto text =
                 list.format == TokenList::Format::folder ? read_huggingface_text(wanted) : std::nullopt) {
    next = text->text.target;
  } else {
    throw Error(wanted,
                "a checkpoint takes a tokenizer.json or vocab.json only with the rest of its tokenizer",
                Hint{"give its folder"});
  }
  const bool keeps_tokenizer = next.tokenizer.empty() || next.tokenizer == vocabulary.tokenizer;
  if (keeps_tokenizer) next.tokenizer = vocabulary.tokenizer;

  const std::vector<std::string>& old = vocabulary.symbols;
  if (listed == 0) listed = first_added_symbol(old);
  const TokenSet present(next.symbols.begin(), next.symbols.end());
  for (std::size_t id = listed; id < old.size(); ++id) {
    if (!present.contains(old[id])) next.append(old[id], vocabulary.counts[id]);
  }
  // A special token that transformers has at the end stays there.
  for (std::size_t special = 0; special < next.huggingface_specials.size() && keeps_tokenizer; ++special) {
    const std::int32_t id = vocabulary.huggingface_specials.at(special);
    next.huggingface_specials.at(special) =
        id < std::ssize(special_symbols) ? id : std::max(id + next.size() - vocabulary.size(), 0);
  }
  const WordMap<std::int64_t> ids = TokenTable{.tokens = old}.ids();
  std::vector<std::int64_t> old_ids;
  for (const std::string& symbol : next.symbols)
    old_ids.push_back(old_ids.size() < special_symbols.size() ? std::ssize(old_ids)
                      : ids.contains(symbol)                  ? ids.at(symbol)
                                                              : -1);
  vocabulary = std::move(next);
  return old_ids;
}

}  // namespace ckpt
