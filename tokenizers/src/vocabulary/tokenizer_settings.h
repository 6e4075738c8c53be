#pragma once

#include <string>

#include "vocabulary/file_contents.h"

// A tokenizer is stored as a set of files, in a data-bin's folder and in a checkpoint alike: its models, and
// one of settings.
namespace ckpt {

inline constexpr std::string_view tokenizer_settings_name = "ckpt.json";

/// The contents of that file: all of a vocabulary but its symbols and its tokenizer's files.
std::string tokenizer_settings(const Vocabulary& vocabulary);

/// Sets what those hold, and returns the names of the tokenizer's files.
std::vector<std::string> apply_tokenizer_settings(const NamedFile& file, Vocabulary& vocabulary);

}  // namespace ckpt
