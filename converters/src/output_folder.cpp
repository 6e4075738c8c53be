#include "output_folder.h"

#include <fcntl.h>

#include <cstdio>

#include "ckpt/error.h"
#include "io/output_file.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// Without a final slash or dot, and through any link.
fs::path resolved(const fs::path& target) {
  std::error_code error;
  const fs::path path = fs::weakly_canonical(fs::absolute(target, error), error);
  if (error) throw Error(target, "cannot write there: " + error.message());
  return path.has_filename() ? path : path.parent_path();
}

/// The weights that transformers would load, whole or in shards: left behind, they could hide the new ones.
bool names_model_file(const std::string& name) {
  for (const char* glob : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json", "model-[0-9]*-of-*[0-9].safetensors",
                           "pytorch_model-[0-9]*-of-*[0-9].bin"}) {
    if (matches_glob(glob, name)) return true;
  }
  return false;
}

void carry_over(const fs::path& from, const fs::path& to) {
  for (const fs::directory_entry& entry : fs::directory_iterator(from)) {
    const fs::path twin = to / entry.path().filename();
    if (names_model_file(twin.filename().string()) || fs::exists(twin)) continue;
    std::error_code no_links;
    fs::create_hard_link(entry, twin, no_links);
    if (no_links) fs::copy_file(entry, twin);
  }
  sync_folder(to);
}

/// Puts `fresh` at `target`, in one step where the file system can. Returns where the old folder went.
fs::path swap_in(const fs::path& fresh, const fs::path& target) {
  if (::renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) == 0) return fresh;
  fs::path aside = temporary_name_for(target);
  fs::rename(target, aside);
  try {
    fs::rename(fresh, target);
  } catch (const fs::filesystem_error&) {
    fs::rename(aside, target);
    throw;
  }
  return aside;
}

}  // namespace

void check_folder_writable(const fs::path& target, bool overwrite) {
  const fs::path path = resolved(target);
  std::error_code error;
  if (!fs::exists(path, error)) return check_writable(path, overwrite);
  if (!fs::is_directory(path, error))
    throw Error(target, "it is a file, and this output is a folder; give another path");
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (!overwrite) throw Error(target, "it already exists; add --force to replace the model in it");
    if (entry.is_directory(error))
      throw Error(target, "it holds other folders, so ckpt will not replace it; give a new path");
  }
  if (error) throw Error(target, "cannot read it: " + error.message());
}

std::vector<fs::path> old_model_in(const fs::path& target) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(target, ignored)) {
    if (names_model_file(entry.path().filename().string())) files.push_back(entry.path());
  }
  return files;
}

OutputFolder::OutputFolder(const fs::path& target, bool overwrite)
    : target_(resolved(target)), staging_(temporary_name_for(target_)), overwrite_(overwrite) {
  check_folder_writable(target, overwrite);
  if (std::error_code error; !fs::create_directory(staging_, error))
    throw Error(target, "cannot create it: " + error.message());
  // A private folder stays private. Not every file system has permissions.
  if (std::error_code ignored; fs::exists(target_, ignored))
    fs::permissions(staging_, fs::status(target_, ignored).permissions() | fs::perms::owner_all, ignored);
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void OutputFolder::commit() {
  check_folder_writable(target_, overwrite_);
  try {
    if (fs::exists(target_) && !fs::is_empty(target_)) {
      carry_over(target_, staging_);
      staging_ = swap_in(staging_, target_);  // now the old folder, which the destructor removes
    } else {
      fs::rename(staging_, target_);
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(target_, "cannot put it in place: " + error.code().message() + "; nothing was changed");
  }
  sync_folder(target_.parent_path());
}

}  // namespace ckpt
