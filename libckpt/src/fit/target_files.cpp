#include "fit/target_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/warning.h"
#include "layout/folder_inventory.h"
#include "model/storages.h"
#include "rewrite/folder_files.h"
#include "settings/axes.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// True if each of the source's tokens still has its row.
bool keeps_tokens(const Fitting& fitting, const Checkpoint& source) {
  const auto size_in = [](const Checkpoint& checkpoint) {
    return checkpoint.source.metadata["config"]["vocab_size"].integer();
  };
  return size_in(source) && size_in(source) <= size_in(fitting.rewrite.checkpoint) &&
         std::ranges::none_of(fitting.reinitialized, [](const std::string& name) {
           return axis_of(name, 0, 2) == AxisKind::vocabulary && !contains(name, "head") &&
                  name.ends_with("weight");
         });
}

void warn_of_other_tokens(Rewrite& draft, const Source& source) {
  for (const FolderFile& own : draft.checkpoint.source.folder) {
    const auto other = std::ranges::find(source.folder, own.name, &FolderFile::name);
    if (own.role != FileRole::tokenizer || contains(own.name, "config") || contains(own.name, "template") ||
        other == source.folder.end() || !own.contents || !other->contents ||
        read_all(*own.contents) == read_all(*other->contents))
      continue;
    draft.warnings.push_back(
        coded("tokenizer_differs", fmt::format("the two {} differ, and rows were copied by number; if tokens "
                                               "have moved, run `ckpt edit --new-dict` on the source first",
                                               own.name)));
    return;
  }
}

void take_tokenizer(Rewrite& draft, const Source& source) {
  std::vector<FolderFile>& folder = draft.checkpoint.source.folder;
  if (std::ranges::count(folder, FileRole::tokenizer, &FolderFile::role) > 0)
    return warn_of_other_tokens(draft, source);
  std::vector<std::string> names;
  for (const FolderFile& file : source.folder) {
    if (file.role != FileRole::tokenizer || contains(file.name, "/")) continue;
    folder.insert(std::ranges::lower_bound(folder, file.name, {}, &FolderFile::name), file);
    draft.steps.push_back({"files", -static_cast<std::int64_t>(file.size())});
    names.push_back(file.name);
  }
  if (!names.empty())
    draft.notes.push_back(fmt::format("Took the source's tokenizer: {}.", join(names, ", ")));
}

}  // namespace

void settle_target_files(Fitting& fitting, const Checkpoint& source) {
  Rewrite& draft = fitting.rewrite;
  Source& target = draft.checkpoint.source;
  drop_stale_copies(draft);
  if (is_model_tree(target) && keeps_tokens(fitting, source)) take_tokenizer(draft, source.source);
  const auto warn_of_other_weights = [&](const Source& side, const char* code, const char* fate) {
    for (const FolderFile& file : side.folder) {
      if (file.role == FileRole::weights && file.checkpoint && !file.is_main)
        draft.warnings.push_back(
            coded(code, fmt::format("{} is {}; fit it by itself", (side.path / file.name).string(), fate)));
    }
  };
  warn_of_other_weights(target, "copied_unchanged", "copied as it is");
  warn_of_other_weights(source.source, "unused", "not used");
  target.files.push_back(source.source.path);
  target.files.insert(target.files.end(), source.source.files.begin(), source.source.files.end());
  draft.warnings.insert(draft.warnings.begin(), source.source.warnings.begin(), source.source.warnings.end());
}

}  // namespace ckpt
