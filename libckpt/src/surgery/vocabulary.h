#pragma once

// Changing a vocabulary, as far as that needs no tokenizer: the tensors, and the token ids in the settings.

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "ckpt/surgery.h"

namespace ckpt {

struct RowChange {
  std::int64_t old_rows = 0;
  /// For each new row, the old one that it takes, or `new_row`.
  std::vector<std::int64_t> sources;
  /// `encoder` or `decoder`, where only that one has this vocabulary.
  std::string side{};
};

/// The rows of the smallest embedding that has `least` or more, since a task adds a few to its dictionary.
/// `origin` words where that number comes from.
std::int64_t vocabulary_rows(const Checkpoint& checkpoint, const std::vector<std::string>& globs,
                             std::int64_t least, const std::string& origin);

/// Rows follow their symbols, and those past the old symbols follow the new ones.
RowChange rows_by_symbol(const std::vector<std::string>& old_symbols,
                         const std::vector<std::string>& new_symbols, std::int64_t old_rows);

/// Moves each tensor that has a dimension for the vocabulary, its optimizer state, and each id in the
/// settings.
void move_rows(Rewrite& draft, const RowChange& change, const std::vector<std::string>& globs,
               Progress& progress);

/// All of that, between two fairseq dictionaries.
void change_dictionary(Rewrite& draft, const EditOptions& options, Progress& progress);

/// The rows that the settings cannot be without, such as that of `eos_token_id`.
std::set<std::int64_t> token_ids_in_settings(Rewrite& draft, std::int64_t rows);
void move_token_ids(Rewrite& draft, const RowChange& change);

}  // namespace ckpt
