#include "preprocess/data_bin_output.h"

#include "ckpt/error.h"
#include "data/token_file.h"
#include "host/messages.h"
#include "io/output_file.h"
#include "io/output_tree.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

namespace fs = std::filesystem;

bool holds(const fs::path& path, std::string_view contents) {
  std::error_code ignored;
  return file_size(path, ignored) == contents.size() && open_file(path)->head(contents.size()) == contents;
}

/// True if every word of `old` keeps its id.
bool extends(const Vocabulary& vocabulary, const Vocabulary& old) {
  return vocabulary.size() >= old.size() && !first_disagreement(vocabulary, old);
}

}  // namespace

void DataBinOutput::watch_input(const fs::path& path) { input_stamps_.emplace_back(path, stamp_of(path)); }

void DataBinOutput::add_dictionary(const fs::path& name, const Dictionary& dictionary) {
  const Vocabulary& vocabulary = dictionary.vocabulary();
  std::optional<Vocabulary> old;
  try {
    if (exists(folder_ / name)) old = read_vocabulary(folder_ / name);
  } catch (const Error&) {
    if (!replaces_dictionaries_) throw;
  }
  const bool differs = old && old->symbols != vocabulary.symbols;
  if (differs && !replaces_dictionaries_) {
    throw Error(
        folder_ / name, "a different dictionary is already there",
        Hint{"reuse it with --srcdict, --tgtdict or --labeldict, choose another --destdir, or replace "
             "it with --force"});
  }
  if (differs && !extends(vocabulary, *old)) drop_splits_of(name);
  // Text that came in pieces says nothing against the tokenizer that is there.
  if (old && (differs || !vocabulary.tokenizer.empty()))
    for (const auto& file : tokenizer_folder_files(*old)) drop(tokenizer_folder(name) / file.first);

  small_files_[name] = vocabulary.dictionary_text();
  for (auto& [file, contents] : tokenizer_folder_files(vocabulary))
    small_files_[tokenizer_folder(name) / file] = std::move(contents);
}

/// dict.de.txt numbers SPLIT.PAIR.de.idx, and dict.txt numbers SPLIT.idx.
void DataBinOutput::drop_splits_of(const fs::path& dictionary) {
  const std::string language = dictionary.stem().string().substr(std::string_view("dict").size());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / dictionary.parent_path())) {
    const std::string stem = entry.path().stem();
    if (entry.path().extension() != ".idx" ||
        (language.empty() ? contains(stem, ".") : !stem.ends_with(language)))
      continue;
    outdated_.insert(dictionary.parent_path() / (stem + ".idx"));
    for (const char* extension : {".idx", ".bin"}) drop(dictionary.parent_path() / (stem + extension));
  }
}

void DataBinOutput::add_tokens(const fs::path& prefix) {
  for (const char* extension : {".bin", ".idx"}) add_file(with_extension(prefix, extension));
}

void DataBinOutput::commit(const std::function<void(const fs::path&)>& fill) {
  // A file that stays as it is spares the folder a swap, and a running job an alarm.
  for (const auto& file : small_files_) dropped_.erase(file.first);
  std::erase_if(small_files_, [&](const auto& file) { return holds(folder_ / file.first, file.second); });
  std::vector<std::string> names;
  for (const auto& file : small_files_) names.push_back(file.first);
  names.insert(names.end(), names_.begin(), names_.end());
  if (names.empty()) return;

  if (const fs::path parent = absolute(folder_ / "").parent_path().parent_path(); !exists(parent))
    create_directories(parent);
  const TreeOptions options{.overwrite = true, .dropped = {dropped_.begin(), dropped_.end()}};
  write_tree(names, folder_, options, [&](const fs::path& staging) {
    for (const auto& [name, contents] : small_files_) {
      OutputFile file(staging / name, true);
      file.write(0, contents);
      file.commit();
    }
    fill(staging);
    for (const auto& [path, stamp] : input_stamps_)
      if (stamp_of(path) != stamp)
        throw Error(path, "it changed while it was being read",
                    Hint{"run the command again once it is whole"});
  });

  for (const std::string& name : names_) outdated_.erase(name);
  if (!outdated_.empty()) {
    warn("{}: removed what the old dictionary numbered, {}; preprocess that text again", folder_.string(),
         list_some({outdated_.begin(), outdated_.end()}, 6));
  }
}

}  // namespace ckpt::train
