#include "converters/edit.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "io/dictionary_file.h"
#include "layout/framework.h"
#include "model/storages.h"
#include "rewrite/folder_files.h"
#include "support/limits.h"
#include "support/strings.h"
#include "surgery/edits.h"
#include "surgery/rows.h"
#include "surgery/vocabulary.h"
#include "tokenizers/vocabulary_change.h"

namespace ckpt {
namespace {

class VocabularyEditor {
 public:
  VocabularyEditor(Rewrite& draft, const EditOptions& options)
      : draft_(draft), options_(options), source_(draft.checkpoint.source) {
    if (!options.old_dictionary.empty()) old_ = list_in(options.old_dictionary);
  }

  RowChange run() {
    FileContents files;
    for (const FolderFile& file : source_.folder) {
      if (!file.contents || !numbers_tokens(file.name)) continue;
      if (file.size() > max_json_bytes)
        throw Error(source_.path / file.name, "it is larger than the limit of 100 MB for a tokenizer's file");
      files[file.name] = read_all(*file.contents);
    }
    const bool has_tokens = std::ranges::any_of(files, [](const auto& file) {
      return !is_one_of(file.first, {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                                     "merges.txt"});
    });
    if (std::optional<ModelText> text = stored_text(draft_.checkpoint.root))
      return follow_stored_text(std::move(*text));
    if (has_tokens) return follow_tokenizer(files);
    if (old_.tokens.empty())
      throw Error("it holds no vocabulary", Hint{"give the one that it was trained with as --old-dict"});
    const std::size_t count = old_.tokens.size();
    const std::string detail = old_.format == TokenList::Format::dictionary
                                   ? fmt::format(" (4 special symbols and {} entries)", count - 4)
                                   : "";
    return rows_by_symbol(old_.tokens, list_in(options_.new_dictionary).tokens,
                          rows_for(count, options_.old_dictionary.string(), detail));
  }

 private:
  TokenList list_in(const std::filesystem::path& path) const {
    TokenList list = read_token_list(path);
    const bool numbers_like_fairseq =
        framework_of(draft_.checkpoint).flags ||
        is_one_of(source_.metadata["config"]["model_type"].text().value_or(""), {"xlm-roberta", "mbart"});
    if (list.format == TokenList::Format::sentencepiece && numbers_like_fairseq) {
      std::erase_if(list.tokens,
                    [](const std::string& token) { return std::ranges::count(special_symbols, token) > 0; });
      list.tokens.insert(list.tokens.begin(), special_symbols.begin(), special_symbols.end());
    }
    return list;
  }

  std::int64_t rows_for(std::size_t symbols, const std::string& origin,
                        const std::string& detail = "") const {
    return vocabulary_rows(draft_.checkpoint, options_.vocabulary_weights, static_cast<std::int64_t>(symbols),
                           fmt::format("{} gives {} rows{}", origin, symbols, detail));
  }

  RowChange follow_tokenizer(const FileContents& files) {
    const std::int64_t tokens = std::ssize(tokens_in(files, source_.path));
    // A model may lack a row for its tokenizer's last tokens, as bart-large-cnn does for <mask>.
    const std::int64_t least =
        std::min(tokens, source_.metadata["config"]["vocab_size"].integer().value_or(tokens));
    RowChange change{rows_for(std::max<std::int64_t>(least, 1), "its tokenizer")};
    VocabularyChange found = change_vocabulary(
        files, source_.path,
        {options_.new_dictionary, old_.tokens, token_ids_in_settings(draft_, change.old_rows)});
    change.sources = std::move(found.old_ids);
    while (!change.sources.empty() && change.sources.back() >= change.old_rows) change.sources.pop_back();
    std::ranges::replace_if(
        change.sources, [&](std::int64_t row) { return row >= change.old_rows; }, new_row);
    for (std::int64_t row = tokens; row < change.old_rows; ++row) change.sources.push_back(row);
    replace_files(files, found.files);
    if (found.unasked > 0) {
      draft_.notes.push_back(
          fmt::format("Beside the tokens asked for, kept {} that are special, are bytes, or are merged into "
                      "others. Take the ids from the new tokenizer.",
                      format_count(found.unasked)));
    }
    return change;
  }

  void replace_files(const FileContents& before, const FileContents& after) {
    const auto stale = drop_files(draft_, "files", [&](const FolderFile& file) {
      return (before.contains(file.name) && !after.contains(file.name)) ||
             matches_glob("dict.*txt", file.name);
    });
    if (!stale.empty())
      draft_.notes.push_back(
          fmt::format("Left behind {}, which would still hold the old vocabulary.", list_some(stale, 8)));
    std::vector<std::string> names;
    for (const auto& [name, contents] : after) {
      if (before.contains(name) && before.at(name) == contents) continue;
      auto file = std::ranges::lower_bound(source_.folder, name, {}, &FolderFile::name);
      if (file == source_.folder.end() || file->name != name)
        file = source_.folder.insert(file, {name, FileRole::tokenizer});
      draft_.steps.push_back({"files", growth(contents.size(), file->size())});
      file->contents = make_storage(contents);
      file->is_changed = true;
      names.push_back(name);
    }
    if (!names.empty()) draft_.notes.push_back(fmt::format("Rewrote {}.", join(names, ", ")));
  }

  RowChange follow_stored_text(ModelText text) {
    const bool is_joined = text.source.symbols == text.target.symbols;
    if (!is_joined && old_.tokens.empty())
      throw Error("it has two vocabularies", Hint{"give the dictionary of the one to change as --old-dict"});
    RowChange change;
    for (Vocabulary* side : {&text.source, &text.target}) {
      if (std::ranges::mismatch(old_.tokens, side->symbols).in1 != old_.tokens.end() ||
          (!is_joined && change.old_rows > 0))
        continue;
      change.old_rows = rows_for(side->symbols.size(), "its vocabulary");
      const std::int64_t symbols = side->size();
      change.sources = change_vocabulary(*side, old_.tokens.size(), options_.new_dictionary);
      for (std::int64_t row = symbols; row < change.old_rows; ++row) change.sources.push_back(row);
      // The other side's tables may have the same size.
      if (!is_joined) change.side = side == &text.source ? "encoder" : "decoder";
    }
    if (change.old_rows == 0)
      throw Error(options_.old_dictionary, "it is not the vocabulary that the checkpoint holds",
                  Hint{is_joined ? "leave out --old-dict" : ""});
    draft_.checkpoint.root.fields()->set(text_key, to_value(text));
    draft_.notes.emplace_back("The vocabulary that it holds has followed.");
    return change;
  }

  Rewrite& draft_;
  const EditOptions& options_;
  Source& source_;
  TokenList old_;
};

}  // namespace

Rewrite edit_checkpoint(Rewrite draft, const EditOptions& options, Progress& progress) {
  EditOptions others = options;
  others.new_dictionary.clear();
  if (options.new_dictionary.empty() || has_other_edits(options))
    draft = edit(std::move(draft), others, progress);
  if (options.new_dictionary.empty()) return draft;
  blaming(draft.checkpoint.source.path, [&] {
    const RowChange change = VocabularyEditor(draft, options).run();
    move_rows(draft, change, options.vocabulary_weights, progress);
  });
  return draft;
}

}  // namespace ckpt
