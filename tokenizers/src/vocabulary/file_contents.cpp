#include "vocabulary/file_contents.h"

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/foreign_files.h"
#include "io/input_file.h"
#include "io/text_file.h"
#include "support/limits.h"

namespace ckpt {
namespace {

void check_file_size(const std::filesystem::path& path, std::uint64_t size) {
  if (size > max_json_bytes)
    throw Error(path, "it is larger than the limit of 100 MB for a tokenizer's file");
}

}  // namespace

NamedFile TokenizerFiles::at(std::string_view name) const {
  const auto found = contents.find(name);
  if (found == contents.end()) throw Error(folder / name, "the tokenizer lacks this file");
  return {folder / name, found->second};
}

std::string read_text_file(const std::filesystem::path& path) {
  std::string text;
  for (TextFile file(path); const auto block = file.next_block();) {
    file.check_encoding(*block);
    text += block->text;
    check_file_size(path, text.size());
  }
  return text;
}

std::string read_text_file(const InputFolder& folder, const std::string& name) {
  const InputFilePtr file = folder.open(name);
  if (file->stamp() != 0) return read_text_file(file->path());
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const std::string text = read_binary_file(*file);
  if (valid_utf8(text) != text) throw Error(file->path(), "it is not UTF-8");
  return text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

std::string read_binary_file(const std::filesystem::path& path) { return read_binary_file(InputFile(path)); }

std::string read_binary_file(const InputFile& file) {
  check_file_size(file.path(), file.size());
  if (const auto explanation = explain_foreign_file(file.head(head_bytes)))
    throw Error(file.path(), *explanation);
  return file.head(file.size());
}

}  // namespace ckpt
