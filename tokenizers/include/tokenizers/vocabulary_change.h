#pragma once

// Gives a model's tokenizer another vocabulary.

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "tokenizers/vocabulary.h"

namespace ckpt {

/// The tokens of a fairseq dictionary, a vocab.txt or other list, a vocab.json, a tokenizer.json, a
/// SentencePiece model, or a folder with a tokenizer. An id that no token has is an empty string.
struct TokenList {
  enum class Format : std::uint8_t { dictionary, list, json, sentencepiece, folder };
  Format format = Format::list;
  std::vector<std::string> tokens;
};

/// A file is JSON or a SentencePiece model by its extension, and a dictionary if its lines have counts.
TokenList read_token_list(const std::filesystem::path& path);

/// True of the files in a model's folder that number its tokens.
bool numbers_tokens(std::string_view file_name);

/// By id, in those files. `folder` is only for messages.
std::vector<std::string> tokens_in(const FileContents& files, const std::filesystem::path& folder);

struct VocabularyChange {
  /// For each new id, the old one, or -1 for a new token.
  std::vector<std::int64_t> old_ids;
  /// All the files that number its tokens now.
  FileContents files;
  /// The tokens that were not asked for, and that the tokenizer or the model cannot be without.
  std::int64_t unasked = 0;
};

struct VocabularyRequest {
  /// A list trims or extends the tokenizer. A tokenizer's file gives it that one's tokens and rules. A folder
  /// replaces it.
  std::filesystem::path wanted;
  /// If not empty, a list spells the old tokens as this does, and not as the tokenizer.
  std::vector<std::string> old_spellings;
  /// The old ids that must stay.
  std::set<std::int64_t> needed;
};

/// Text that the old tokenizer cut into tokens of a list is cut alike by the new one. Special tokens stay,
/// and those at the front keep their ids.
VocabularyChange change_vocabulary(const FileContents& files, const std::filesystem::path& folder,
                                   const VocabularyRequest& request);

/// The same for the vocabulary that a checkpoint holds. Its first `listed` symbols are its dictionary's, and
/// the rest, which a task has added, follow the new ones. With 0, they are told by their spelling.
std::vector<std::int64_t> change_vocabulary(Vocabulary& vocabulary, std::size_t listed,
                                            const std::filesystem::path& wanted);

}  // namespace ckpt
