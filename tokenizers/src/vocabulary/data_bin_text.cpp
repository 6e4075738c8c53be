#include "io/dictionary_file.h"
#include "tokenizers/vocabulary.h"
#include "vocabulary/tokenizer_settings.h"

namespace ckpt {

std::filesystem::path tokenizer_folder(const std::filesystem::path& dictionary) {
  const std::string stem = dictionary.stem().string();
  const bool is_usual = stem == "dict" || stem.starts_with("dict.");
  return dictionary.parent_path() / (is_usual ? "tokenizer" + stem.substr(4) : stem + ".tokenizer");
}

FileContents tokenizer_folder_files(const Vocabulary& vocabulary) {
  if (vocabulary.tokenizer.empty()) return {};
  FileContents files = vocabulary.tokenizer.files;
  files.emplace(tokenizer_settings_name, tokenizer_settings(vocabulary));
  return files;
}

Vocabulary read_vocabulary(const std::filesystem::path& dictionary) {
  Vocabulary vocabulary;
  for (DictionaryEntry& entry : read_dictionary_file(dictionary))
    vocabulary.append(std::move(entry.symbol), entry.count);
  const std::filesystem::path settings = tokenizer_folder(dictionary) / tokenizer_settings_name;
  if (std::error_code ignored; !exists(settings, ignored)) return vocabulary;
  for (const std::string& name : apply_tokenizer_settings({settings, read_text_file(settings)}, vocabulary))
    vocabulary.tokenizer.files[name] = read_binary_file(settings.parent_path() / name);
  return vocabulary;
}

}  // namespace ckpt
