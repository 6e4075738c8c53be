#include "io/tree_commit.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <set>
#include <thread>

#include "io/destination.h"
#include "io/folder_swap.h"
#include "io/input_file.h"
#include "io/output_file.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// Keeps other commits out of a folder, where its file system has locks.
class FolderLock {
 public:
  FolderLock(const fs::path& folder, Progress& progress)
      : descriptor_(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    // A commit holds it for a few renames. Whoever holds it longer is no commit, so we go ahead.
    constexpr int most_tries = 3000;
    for (int tries = 0; tries < most_tries && !progress.cancelled(); ++tries) {
      if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { ::close(descriptor_); }

 private:
  int descriptor_;
};

/// Removes what it lists, last first, unless it is cleared.
struct Leftovers {
  std::vector<fs::path> paths;

  ~Leftovers() {
    std::error_code ignored;
    for (; !paths.empty(); paths.pop_back()) fs::remove(paths.back(), ignored);
  }
};

/// The subfolders on the way to these files, parents first, from the empty path on.
std::set<fs::path> subfolders_of(std::span<const std::string> names) {
  std::set<fs::path> subfolders = {fs::path()};
  for (const fs::path name : names) {
    for (fs::path folder = name.parent_path(); subfolders.insert(folder).second;)
      folder = folder.parent_path();
  }
  return subfolders;
}

fs::file_type type_of(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type();
}

bool is_there(const fs::path& path) { return type_of(path) != fs::file_type::not_found; }

}  // namespace

fs::path resolved_folder(const fs::path& folder) {
  std::error_code error;
  const fs::path path = fs::weakly_canonical(fs::absolute(folder.empty() ? "." : folder, error), error);
  if (error) throw Error(folder, "cannot write there: " + error.message());
  return path.has_filename() ? path : path.parent_path();
}

OldOutput find_old_output(const fs::path& folder, std::span<const std::string> names,
                          const TreeOptions& options) {
  options.shares_folder ? refuse_store(folder / names.back())
                        : check_folder_writable(folder, options.overwrite);
  OldOutput old;
  std::set<std::string> stale(options.dropped.begin(), options.dropped.end());
  for (const fs::path& subfolder : subfolders_of(names)) {
    const fs::path path = folder / subfolder;
    if (!subfolder.empty() && is_there(path) && type_of(path) != fs::file_type::directory)
      throw Error(path, "it is a link or a file, where the output has a folder", Hint{"give another path"});
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(path.empty() ? "." : path, ignored)) {
      const std::string name = (subfolder / entry.path().filename()).string();
      if (options.is_stale && options.is_stale(name) && !entry.is_directory(ignored)) stale.insert(name);
    }
  }
  for (const std::string& name : names) stale.erase(name);
  std::erase_if(stale, [&](const std::string& name) { return !is_there(folder / name); });
  old.stale.assign(stale.begin(), stale.end());
  for (const std::span<const std::string> some : {names, std::span<const std::string>(old.stale)}) {
    for (const std::string& name : some) {
      if (!is_there(folder / name)) continue;
      check_writable(folder / name, options.overwrite);
      old.stamps[name] = stamp_of(folder / name);
    }
  }
  return old;
}

TreeCommit::TreeCommit(fs::path folder, std::vector<std::string> names, std::vector<std::string> changed,
                       const TreeOptions& options, OldOutput old)
    : shown_(std::move(folder)),
      folder_(resolved_folder(shown_)),
      names_(std::move(names)),
      changed_(std::move(changed)),
      options_(options),
      old_(std::move(old)),
      way_(choose_way()),
      hidden_(temporary_name_for(way_ == Way::create || way_ == Way::swap ? folder_ : folder_ / "ckpt")),
      staging_(hidden_ / "new") {
  if (::mkdir(hidden_.c_str(), S_IRWXU) != 0) {
    throw Error(options_.shares_folder ? shown_ / names_.back() : shown_,
                std::string("cannot create it: ") + std::strerror(errno));
  }
  std::error_code ignored;  // writing into them will say what is wrong
  for (const fs::path& subfolder : subfolders_of(changed_)) {
    fs::create_directory(staging_ / subfolder, ignored);
    // A group's folder hands its group down to the files that are made in it.
    inherit_access(folder_ / subfolder, staging_ / subfolder);
  }
}

TreeCommit::~TreeCommit() {
  std::error_code ignored;
  fs::remove_all(hidden_, ignored);
}

TreeCommit::Way TreeCommit::choose_way() const {
  if (!is_there(folder_)) return Way::create;
  const auto overwritten =
      std::ranges::find_if(changed_, [&](const std::string& name) { return old_.stamps.contains(name); });
  if (changed_.end() - overwritten <= 1) return Way::fill;
  if (options_.index_for) return Way::relist;
  const std::string obstacle =
      options_.shares_folder ? "the folder holds other things too" : obstacle_to_swapping(folder_);
  if (obstacle.empty()) return Way::swap;
  throw Error(shown_.empty() ? "." : shown_,
              "its files cannot all be replaced in one step, since " + obstacle,
              Hint{"write to a new or empty folder"});
}

void TreeCommit::stage(const std::function<void(const fs::path&)>& fill) const {
  try {
    fill(staging_);
  } catch (const Error& error) {
    if (!error.file().starts_with(staging_.string())) throw;
    throw Error(shown_ / fs::path(error.file()).lexically_relative(staging_), error.cause(),
                Hint{error.hint()});
  }
}

void TreeCommit::commit(Progress& progress) {
  const fs::path subject = options_.shares_folder ? shown_ / names_.back() : shown_;
  // A swap replaces the folder, so its lock is that of the folder above. Every commit takes both, in this
  // order.
  const FolderLock outer_lock(folder_.parent_path(), progress);
  const FolderLock inner_lock(folder_ == folder_.parent_path() ? fs::path() : folder_, progress);
  progress.advance(0);
  if (find_old_output(shown_, names_, options_) != old_) {
    throw Error(subject, "another program has written to it meanwhile, so it is left as it is now",
                Hint{"run the command again"});
  }
  for (const std::string& name : changed_) {
    // Weights that were private stay so under new names.
    const bool has_twin = old_.stamps.contains(name) || old_.stale.empty();
    inherit_access(folder_ / (has_twin ? name : old_.stale.front()), staging_ / name);
  }
  try {
    switch (way_) {
      case Way::create:
        for (const fs::path& subfolder : subfolders_of(changed_)) sync_folder(staging_ / subfolder);
        fs::rename(staging_, folder_);
        return sync_folder(folder_.parent_path());
      case Way::swap: {
        std::set<std::string> replaced(changed_.begin(), changed_.end());
        replaced.insert(old_.stale.begin(), old_.stale.end());
        return swap_folder(staging_, folder_, replaced);
      }
      case Way::fill: move_in(); break;
      case Way::relist: move_in_behind_interim_index(); break;
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(subject, "cannot put it in place: " + error.code().message() + "; nothing was changed");
  }
  remove_stale_files();
}

void TreeCommit::move_in() const {
  Leftovers added;
  const std::set<fs::path> subfolders = subfolders_of(changed_);
  const auto sync_all = [&] {
    for (const fs::path& subfolder : subfolders) sync_folder(folder_ / subfolder);
  };
  for (const fs::path& subfolder : subfolders) {
    if (fs::create_directory(folder_ / subfolder)) added.paths.push_back(folder_ / subfolder);
  }
  for (const std::string& name : changed_) {
    if (&name == &changed_.back() && changed_.size() > 1) sync_all();
    fs::rename(staging_ / name, folder_ / name);
    added.paths.push_back(folder_ / name);
  }
  added.paths.clear();
  sync_all();
}

/// Shards cannot all be renamed in one step. Meanwhile, the index leads to the new ones by second names.
void TreeCommit::move_in_behind_interim_index() const {
  const std::string& index = names_.back();
  Leftovers links;
  std::vector<std::string> second_names;
  for (const std::string& shard : std::span(names_).first(names_.size() - 1)) {
    const fs::path link = temporary_name_for(folder_ / shard);
    fs::create_hard_link(staging_ / shard, link);
    links.paths.push_back(link);
    second_names.push_back(link.filename().string());
  }
  write_file(options_.index_for(second_names), shown_ / index, {.overwrite = true});
  for (const std::string& name : changed_) {
    if (name == index) sync_folder(folder_);
    if (std::rename((staging_ / name).c_str(), (folder_ / name).c_str()) == 0) continue;
    links.paths.clear();
    throw Error(shown_ / index,
                "cannot give the shards their final names; the new weights are whole, in the hidden files "
                "that this index lists");
  }
  sync_folder(folder_);
}

void TreeCommit::remove_stale_files() const {
  // An index goes before the shards that it lists.
  std::vector<std::string> stale = old_.stale;
  std::ranges::stable_partition(stale, [](const std::string& name) { return name.ends_with(".json"); });
  for (const std::string& name : stale) {
    std::error_code error;
    fs::remove(folder_ / name, error);
    if (error) {
      throw Error(shown_ / name,
                  "the new output is whole, but this part of the old one stays: " + error.message(),
                  Hint{"delete it, or a loader may take it"});
    }
  }
}

}  // namespace ckpt
