#include "runs/listing.h"

#include <algorithm>
#include <cerrno>

#include "ckpt/url.h"
#include "converters/runs.h"
#include "folder/file_roles.h"
#include "io/destination.h"
#include "layout/numbered_name.h"
#include "runs/save_names.h"
#include "support/parallel.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// The names that show a folder to be one checkpoint.
const std::set<std::string>& main_file_names() {
  static const std::set<std::string> all = [] {
    std::set<std::string> names = {"model_index.json", "modules.json",
                                   ".metadata",        "mp_rank_00_model_states.pt",
                                   "model.weights.h5", "zero_pp_rank_0_mp_rank_00_model_states.pt"};
    for (const auto& of_framework : weights_file_names()) {
      std::ranges::copy_if(of_framework, std::inserter(names, names.end()),
                           [](const std::string& name) { return may_hold_tensors(name); });
    }
    return names;
  }();
  return all;
}

/// Of `.` and `..` too.
fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  return is_one_of(path.filename().string(), {".", "..", ""}) || !path.has_parent_path()
             ? fs::canonical(path, ignored)
             : path;
}

std::string parent_of(const std::string& path) {
  const bool is_dots = is_one_of(last_part(path, "/"), {".", ".."});
  return (is_dots ? fs::path(path) / ".." : folder_of(path)).string();
}

bool is_in_repository(const fs::path& path, std::string_view name) {
  return path.filename() == name && path.parent_path().filename().string().starts_with("models--");
}

/// A save beside a model's own files, such as `epoch_3.pt` or `checkpoint-500`.
bool is_separate_save(const DiskFile& file) {
  const std::string name = file.name();
  if (file.is_folder()) return name.starts_with("checkpoint") && names_save_folder(name);
  return may_be_checkpoint_file(name) && role_by_name(name) == FileRole::other && !names_variant(name) &&
         !main_file_names().contains(name) && !contains(name, "-of-") && !contains(name, "rank") &&
         (parse_numbered_name(name).has_number || says_best(name) || says_last(name));
}

/// Sorts what lies directly in one folder into places, other files, and folders that are yet to be listed.
class FolderSorter {
 public:
  explicit FolderSorter(DiskFile folder) : folder_(std::move(folder)), real_(real_path(folder_.path)) {
    files_ = files_in(folder_.path, found.problems);
  }

  Listing found;
  std::vector<DiskFile> subfolders;

  void run() {
    const bool is_snapshot = is_in_repository(real_.parent_path(), "snapshots");
    if (is_snapshot || is_one_save()) return take_whole(is_snapshot);
    if (has_main_file()) {
      take_model();
    } else {
      found.add_other(folder_);
    }
    take_shards();
    const bool holds_blobs = is_in_repository(real_, "blobs");
    for (DiskFile& file : files_) {
      found.note_link(file);
      if (file.is_folder()) {
        take_subfolder(std::move(file));
      } else if (holds_blobs) {
        found.shared.emplace(file.id, file.size);
      } else if (may_be_checkpoint_file(file.name()) || (file.is_link() && speaks_of_save(file.name()))) {
        found.places.push_back({{std::move(file)}, folder_.path});
      } else {
        found.add_other(file);
      }
    }
  }

  bool has_main_file() const {
    return has_file([](const std::string& name) { return main_file_names().contains(name); });
  }

  bool has_separate_saves() const { return std::ranges::any_of(files_, is_separate_save); }

 private:
  static bool speaks_of_save(const std::string& name) {
    return names_save_folder(name) || says_only_best_or_last(name);
  }

  template <typename Test>
  bool has_file(Test test) const {
    return std::ranges::any_of(files_,
                               [&](const DiskFile& file) { return !file.is_folder() && test(file.name()); });
  }

  bool has(std::string_view wanted) const {
    return has_file([&](const std::string& name) { return name == wanted; });
  }

  /// Whatever else is in the folder of a save was put there for that save.
  bool is_one_save() const {
    const std::string name = real_.filename().string();
    if (name.ends_with(".ckpt") && has("latest")) return true;  // Lightning's, with DeepSpeed
    return names_save_folder(name) && !has_separate_saves() &&
           (has_main_file() || has("trainer_state.json") || has_file(is_surely_checkpoint_file));
  }

  void add_tree(Place& place, const DiskFile& top) {
    for (DiskFile& file : files_below(top, found.problems)) {
      if (!place.is_snapshot) found.note_link(file);
      place.files.push_back(std::move(file));
    }
  }

  void take_whole(bool is_snapshot) {
    const std::string parent = parent_of(folder_.path);
    Place place{{folder_}, is_snapshot ? parent_of(parent) : parent, {}, is_snapshot};
    for (const DiskFile& file : files_) add_tree(place, file);
    found.places.push_back(std::move(place));
  }

  /// A model may lie at the top of anything, so it gets only the subfolders that are known to be its parts.
  void take_model() {
    const bool has_components = has("model_index.json") || has("modules.json");
    Place place{{folder_}, has_separate_saves() ? folder_.path : parent_of(folder_.path)};
    std::erase_if(files_, [&](const DiskFile& file) {
      const std::string inside = file.name() + "/file";
      const FileRole role = role_by_name(inside);
      const bool is_part =
          !is_separate_save(file) && (!file.is_folder() || (has_components && role == FileRole::other) ||
                                      role == FileRole::optimizer || names_variant(inside));
      if (is_part) {
        add_tree(place, file);
      } else {
        place.left_out.insert(file.name());
      }
      return is_part;
    });
    found.places.push_back(std::move(place));
  }

  /// `NAME.safetensors.index.json` with its `NAME-00001-of-00002.safetensors`.
  void take_shards() {
    std::vector<DiskFile> indexes;
    constexpr std::string_view ending = ".index.json";
    std::ranges::copy_if(files_, std::back_inserter(indexes),
                         [&](const DiskFile& file) { return file.path.ends_with(ending); });
    for (const DiskFile& index : indexes) {
      const fs::path whole = index.path.substr(0, index.path.size() - ending.size());
      const std::string stem = fs::path(whole).replace_extension().string();
      Place place{{index}, folder_.path};
      std::erase_if(files_, [&](const DiskFile& file) {
        const bool is_shard = !file.is_folder() && file.path.starts_with(stem) &&
                              parse_numbered_name(file.path.substr(stem.size())).pattern ==
                                  "-#-of-#" + whole.extension().string();
        if (is_shard) place.files.push_back(file);
        return is_shard || file.path == index.path;
      });
      for (const DiskFile& file : place.files) found.note_link(file);
      found.places.push_back(std::move(place));
    }
  }

  void take_subfolder(DiskFile folder) {
    if (!is_removal_name(folder.name())) return subfolders.push_back(std::move(folder));
    for (const DiskFile& file : files_below(folder, found.problems)) found.add_other(file);
    found.leftovers.push_back(std::move(folder));
  }

  DiskFile folder_;
  fs::path real_;
  std::vector<DiskFile> files_;
};

void merge(Listing& whole, Listing part) {
  std::ranges::move(part.places, std::back_inserter(whole.places));
  std::ranges::move(part.leftovers, std::back_inserter(whole.leftovers));
  std::ranges::move(part.problems, std::back_inserter(whole.problems));
  whole.shared.merge(part.shared);
  whole.link_targets.merge(part.link_targets);
  whole.other_bytes += part.other_bytes;
  whole.folder_bytes += part.folder_bytes;
}

/// Without those that lie in another, so that nothing is counted twice.
std::vector<DiskFile> distinct_tops(std::span<const fs::path> paths) {
  std::map<fs::path, DiskFile> by_real_path;
  for (const fs::path& path : paths) {
    refuse_url(path, "only a run on a local disk can be listed, ranked or cleaned",
               "name its checkpoints one by one");
    std::string spelled = path.string();
    while (spelled.size() > 1 && spelled.ends_with('/')) spelled.pop_back();
    std::optional<DiskFile> top = target_file(spelled);
    if (!top) throw Error(path, "cannot open it: " + std::generic_category().message(errno));
    std::error_code ignored;
    by_real_path.try_emplace(fs::canonical(path, ignored), std::move(*top));
  }
  std::vector<DiskFile> tops;
  const fs::path* outer = nullptr;
  for (auto& [real, top] : by_real_path) {
    if (outer && std::ranges::mismatch(*outer, real).in1 == outer->end()) continue;
    outer = &real;
    tops.push_back(std::move(top));
  }
  return tops;
}

}  // namespace

void Listing::add_other(const DiskFile& file) {
  if (file.names > 1) {
    shared.emplace(file.id, file.size);
    return;
  }
  other_bytes += file.size;
  folder_bytes += file.is_folder() ? file.size : 0;
}

void Listing::note_link(const DiskFile& file) {
  if (const auto target = file.is_link() ? target_file(file.path) : std::nullopt)
    link_targets.emplace(target->id, file.path);
}

Listing list_trees(std::span<const fs::path> paths, Progress& progress) {
  Listing listing;
  std::vector<DiskFile> level;
  for (DiskFile& top : distinct_tops(paths)) {
    if (top.is_folder()) {
      level.push_back(std::move(top));
    } else {
      listing.places.push_back({{top}, parent_of(top.path)});
    }
  }
  progress.begin("listing", 0);
  while (!level.empty()) {
    std::vector<std::pair<Listing, std::vector<DiskFile>>> parts(level.size());
    parallel_for(level.size(), [&](std::size_t index) {
      progress.advance(0);
      FolderSorter sorter(level[index]);
      sorter.run();
      parts[index] = {std::move(sorter.found), std::move(sorter.subfolders)};
    });
    level.clear();
    for (auto& [found, subfolders] : parts) {
      merge(listing, std::move(found));
      std::ranges::move(subfolders, std::back_inserter(level));
    }
  }
  return listing;
}

bool is_folder_of_runs(const fs::path& path, Progress& progress) {
  const std::optional<DiskFile> top = target_file(path);
  if (!top || !top->is_folder()) return false;
  const FolderSorter sorter(*top);
  if (sorter.has_main_file()) return sorter.has_separate_saves();
  const std::vector<Place> places = list_trees({&path, 1}, progress).places;
  return std::ranges::any_of(places, [&](const Place& place) {
    return place.top().id != top->id &&
           (place.top().is_folder() || place.run != top->path || is_separate_save(place.top()));
  });
}

}  // namespace ckpt
