#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tokenizers/vocabulary_change.h"
#include "tokenizers/words.h"
#include "vocabulary/sentencepiece_file.h"

namespace ckpt {

/// The tokens of any Hugging Face tokenizer, and the rules that join them.
struct TokenTable {
  enum class Algorithm : std::uint8_t { none, words, bpe, unigram };

  static TokenTable of_files(const TokenizerFiles& files);
  static TokenTable at(const std::filesystem::path& path);

  TokenList::Format format = TokenList::Format::folder;
  /// `none` for a bare list.
  Algorithm algorithm = Algorithm::none;
  bool is_byte_level = false;
  /// By id. Those from `model_size` on are only added tokens.
  std::vector<std::string> tokens;
  std::size_t model_size = 0;
  /// The added tokens, and those that no text spells.
  std::set<std::string> specials;
  /// Such as `eos_token`.
  std::map<std::string, std::string> roles;

  MergeList merges;
  /// What marks a BPE's token as going on from another, or as ending its word.
  std::string continuing_prefix;
  std::string end_suffix;
  WordMap<double> scores;
  /// Its SentencePiece models, by file name.
  std::map<std::string, SentencePieceFile> pieces;
  FileContents files;

  /// Of a token that is listed twice, the later.
  WordMap<std::int64_t> ids() const;
};

/// The files of `own` for the tokens and rules of `next`. `added` are new tokens that only their spelling
/// finds in a text.
FileContents rewrite_token_files(const TokenTable& own, const TokenTable& next,
                                 const std::set<std::string>& added);

}  // namespace ckpt
