#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "io/input_folder.h"
#include "tokenizers/vocabulary.h"

namespace ckpt {

/// A file that is in memory, with the name to blame it by.
struct NamedFile {
  std::filesystem::path path;
  std::string_view contents;
};

/// A tokenizer's files, and the folder that they were read from, if that is known.
struct TokenizerFiles {
  const FileContents& contents;
  std::filesystem::path folder{};

  bool has(std::string_view name) const { return contents.contains(name); }
  /// Throws if there is no such file.
  NamedFile at(std::string_view name) const;
};

/// UTF-8, without a byte-order mark.
std::string read_text_file(const std::filesystem::path& path);
std::string read_text_file(const InputFolder& folder, const std::string& name);
std::string read_binary_file(const std::filesystem::path& path);
std::string read_binary_file(const InputFile& file);

inline bool has_file(const InputFolder& folder, const std::string& name) {
  return folder.kind_of(name) == InputFolder::Kind::file;
}

}  // namespace ckpt
