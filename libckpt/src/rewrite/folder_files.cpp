#include "rewrite/folder_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ckpt/diff.h"
#include "ckpt/warning.h"
#include "layout/folder_inventory.h"
#include "rewrite/guard.h"
#include "support/strings.h"

namespace ckpt {
namespace {

void add_cast(std::optional<CastOutcome>& total, CastOutcome part, const std::string& file) {
  part.max_error_path.insert(0, part.max_error > 0 ? file + '/' : "");
  if (!total || total->tensors == 0) {
    total = std::move(part);
    return;
  }
  total->tensors += part.tensors;
  if (part.max_error <= total->max_error) return;
  total->max_error = part.max_error;
  total->max_error_path = std::move(part.max_error_path);
}

/// A format that cannot tie, or a newer library, may have left out a tied name or a buffer of positions.
bool holds_nothing_more(const Checkpoint& other, const Checkpoint& read, Progress& progress) {
  const Difference difference = diff(other, read, {}, progress);
  const auto first_name = [](const TensorSide& side) {
    return side.tied_to.empty() ? side.path : side.tied_to;
  };
  std::set<std::string> found;
  for (const TensorChange& change : difference.tensors) {
    if (change.equal == true) found.insert(first_name(*change.before));
  }
  return std::ranges::all_of(difference.tensors, [&](const TensorChange& change) {
    return !change.before || change.equal == true ||
           (!change.after &&
            (found.contains(first_name(*change.before)) || change.path.ends_with("position_ids")));
  });
}

}  // namespace

bool can_be_mirrored(const Checkpoint& file) {
  return file.source.format.starts_with("torch-") || file.source.format.starts_with("safetensors");
}

std::vector<std::string> drop_files(Rewrite& draft, const std::string& code,
                                    const std::function<bool(const FolderFile&)>& is_chosen) {
  Source& source = draft.checkpoint.source;
  std::set<std::string> chosen;
  for (const FolderFile& file : source.folder) {
    if (!file.is_main && file.index.empty() && is_chosen(file)) chosen.insert(file.name);
  }
  const auto is_dropped = [&](const FolderFile& file) {
    return chosen.contains(file.index.empty() ? file.name : file.index);
  };
  std::vector<std::string> names;
  for (const FolderFile& file : source.folder) {
    if (!is_dropped(file)) continue;
    names.push_back(file.name);
    draft.steps.push_back({code, static_cast<std::int64_t>(file.size())});
  }
  std::vector<std::string> shown = top_names(source, names);
  std::erase_if(source.folder, is_dropped);
  draft.dropped_files.insert(draft.dropped_files.end(), names.begin(), names.end());
  return shown;
}

bool drop_optimizer_files(Rewrite& draft) {
  if (std::ranges::count(draft.checkpoint.source.folder, FileRole::optimizer, &FolderFile::role) == 0)
    return false;
  const std::vector<std::string> names = drop_files(draft, "optimizer", [](const FolderFile& file) {
    return file.role == FileRole::optimizer || file.role == FileRole::state;
  });
  draft.notes.push_back(fmt::format("Dropped {}.", list_some(names, 8)));
  return true;
}

void drop_superseded_files(Rewrite& draft, Progress& progress) {
  const std::vector<FolderFile>& folder = draft.checkpoint.source.folder;
  const auto subfolder_of = [](const FolderFile& file) {
    return file.name.substr(0, file.name.rfind('/') + 1);
  };
  const std::vector<std::string> names = drop_files(draft, "files", [&](const FolderFile& file) {
    if (file.role != FileRole::superseded) return false;
    // TensorFlow's and Flax's names and axes are their own, so only the framework's word stands for those.
    if (!file.checkpoint || !can_be_mirrored(*file.checkpoint)) return true;
    const bool is_same = std::ranges::any_of(folder, [&](const FolderFile& read) {
      return read.role == FileRole::weights && read.checkpoint && subfolder_of(read) == subfolder_of(file) &&
             holds_nothing_more(*file.checkpoint, *read.checkpoint, progress);
    });
    if (!is_same)
      draft.warnings.push_back(coded(
          "copied_unchanged",
          file.name + " holds other values than the weights that the loader reads, and is copied as it is"));
    return is_same;
  });
  if (!names.empty())
    draft.notes.push_back(
        fmt::format("Left behind {}: the loader reads the weights in another format.", list_some(names, 8)));
}

void drop_stale_copies(Rewrite& draft) {
  const std::vector<std::string> names = drop_files(draft, "files", [](const FolderFile& file) {
    return file.role == FileRole::variant || file.role == FileRole::superseded;
  });
  if (!names.empty())
    draft.notes.push_back(
        fmt::format("Left behind {}, which would still hold the old model.", list_some(names, 8)));
}

void transform_other_weights(Rewrite& draft, const std::function<Rewrite(const FolderFile&)>& transform) {
  for (FolderFile& file : draft.checkpoint.source.folder) {
    if (file.role != FileRole::weights || file.is_main || !file.checkpoint) continue;
    if (!can_be_mirrored(*file.checkpoint)) {
      draft.warnings.push_back(
          coded("copied_unchanged",
                fmt::format("{} is copied as it is; to change it, give it to ckpt by itself", file.name)));
      continue;
    }
    Rewrite part = transform(file);
    pass_guard(part);
    draft.steps.insert(draft.steps.end(), part.steps.begin(), part.steps.end());
    draft.ties.insert(draft.ties.end(), part.ties.begin(), part.ties.end());
    if (part.cast) add_cast(draft.cast, *part.cast, file.name);
    for (const std::string& note : part.notes) draft.notes.push_back(file.name + ": " + note);
    for (const std::string& warning : part.warnings) draft.warnings.push_back(file.name + ": " + warning);
    file.is_changed = file.is_changed || !part.steps.empty() || !part.notes.empty() ||
                      (part.cast && part.cast->tensors > 0);
    file.checkpoint = std::make_shared<Checkpoint>(std::move(part.checkpoint));
  }
}

}  // namespace ckpt
