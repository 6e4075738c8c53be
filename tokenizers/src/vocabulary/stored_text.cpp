#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/dictionary_file.h"
#include "support/strings.h"
#include "tokenizers/vocabulary.h"
#include "vocabulary/tokenizer_settings.h"

// {"source": SIDE, "target": SIDE}, where a SIDE is {"dictionary": str, "tokenizer": str, "files": {name:
// ...}}. What both sides have in common is one object, which a pickle stores once.
namespace ckpt {
namespace {

Value files_to_value(const FileContents& files) {
  Dict stored;
  for (const auto& [name, contents] : files) {
    const bool is_text = valid_utf8(contents).size() == contents.size();
    stored.set(name, String{is_text ? String::Kind::text : String::Kind::bytes, contents});
  }
  return stored;
}

Value side_to_value(const Vocabulary& vocabulary, const Value& files) {
  return Dict{{"dictionary", vocabulary.dictionary_text()},
              {"tokenizer", tokenizer_settings(vocabulary)},
              {"files", files}};
}

const std::string& stored_string(const Value& parent, std::string_view key) {
  if (const String* string = parent[key].string()) return string->data;
  throw Error(fmt::format("the vocabulary under '{}' is damaged: it lacks '{}'", text_key, printable(key)));
}

void append_dictionary_line(Vocabulary& vocabulary, std::string_view line) {
  if (line.ends_with(overwrite_mark)) line.remove_suffix(overwrite_mark.size());
  const std::size_t space = line.rfind(' ');
  const auto count = parse_integer(line.substr(space + 1));
  if (space == line.npos || !count) {
    throw Error(
        fmt::format("the vocabulary under '{}' is damaged at '{}'", text_key, printable(line.substr(0, 80))));
  }
  vocabulary.append(std::string(line.substr(0, space)), *count);
}

Vocabulary side_from_value(const Value& side) {
  Vocabulary vocabulary;
  for (const std::string_view line : split(stored_string(side, "dictionary"), "\n"))
    if (!line.empty()) append_dictionary_line(vocabulary, line);
  for (const std::string& name : apply_tokenizer_settings({"", stored_string(side, "tokenizer")}, vocabulary))
    vocabulary.tokenizer.files[name] = stored_string(side["files"], name);
  return vocabulary;
}

}  // namespace

Value to_value(const ModelText& text) {
  const Value files = files_to_value(text.source.tokenizer.files);
  const Value source = side_to_value(text.source, files);
  if (text.source == text.target) return Dict{{"source", source}, {"target", source}};
  const FileContents& own_files = text.target.tokenizer.files;
  const Value target_files = own_files == text.source.tokenizer.files ? files : files_to_value(own_files);
  return Dict{{"source", source}, {"target", side_to_value(text.target, target_files)}};
}

std::optional<ModelText> stored_text(const Value& root) {
  const Value text = root[text_key];
  // Another program may have kept something else under this key.
  if (text["source"]["dictionary"].is_none()) return std::nullopt;
  return ModelText{side_from_value(text["source"]), side_from_value(text["target"])};
}

}  // namespace ckpt
