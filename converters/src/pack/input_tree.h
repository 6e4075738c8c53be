#pragma once

#include <map>

#include "container/format.h"
#include "pack/contents.h"

namespace ckpt::packs {

/// Files by their names below `path`.
struct Files {
  std::filesystem::path path;
  std::map<std::string, StoragePtr> bytes;
  /// The one that stands for them all, if the folder does not.
  std::string main;
};

/// All that goes into a pack.
struct InputTree {
  Files files;
  /// The subfolders, and the links with what each leads to.
  std::vector<std::string> folders;
  std::map<std::string, std::string> links;
  std::vector<std::string> warnings;
};

/// Leaves out `output`, where an earlier pack lies inside the folder.
InputTree gather_input(const std::filesystem::path& path, const std::filesystem::path& output);

/// The base may be a pack, or lie in one.
Files gather_base(const std::filesystem::path& path);

/// With its name, mode and time, and no placements yet.
Entry entry_for(const Files& files, const std::string& name);

}  // namespace ckpt::packs
