#include "pack/input_tree.h"

#include <sys/stat.h>

#include <set>

#include "ckpt/text.h"
#include "ckpt/url.h"
#include "ckpt/warning.h"
#include "folder/file_roles.h"
#include "folder/walk.h"
#include "pack/opening.h"
#include "support/strings.h"

namespace ckpt::packs {
namespace {

namespace fs = std::filesystem;

/// With its shards, if it is their index or the first of them.
Files file_with_parts(const Candidate& candidate) {
  const std::string spelled = candidate.path.filename().string();
  const std::string name = spelled.substr(0, is_url(candidate.path) ? spelled.find('?') : spelled.npos);
  Files files{candidate.path.parent_path(), {{name, candidate.file}}, name};
  if (!name.ends_with(".json") && !name.ends_with(".gguf")) return files;
  std::vector<fs::path> parts;
  try {
    parts = open_checkpoint(candidate, {}).source.files;
  } catch (const Error&) {
    if (name.ends_with(".index.json")) throw;
  }
  for (const fs::path& part : parts) {
    const std::string relative =
        part.lexically_proximate(is_url(files.path) ? candidate.folder->path() : files.path).string();
    if (part != candidate.path && !files.bytes.contains(relative))
      files.bytes.emplace(relative, candidate.folder->open(relative));
  }
  return files;
}

std::vector<std::string> subfolders_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory() && !entry.is_symlink())
      names.push_back(entry.path().lexically_relative(folder).string());
  }
  std::ranges::sort(names);
  return names;
}

/// A server has no empty ones.
std::vector<std::string> subfolders_of(const std::vector<FolderFile>& files) {
  std::set<std::string> names;
  for (const FolderFile& file : files) {
    for (fs::path above = fs::path(file.name).parent_path(); !above.empty(); above = above.parent_path())
      names.insert(above.string());
  }
  return {names.begin(), names.end()};
}

/// As for any other command, a link out of the folder is read only where a model cannot be without it.
bool may_follow(const FolderFile& file) {
  return !file.is_outside || may_hold_tensors(file.name) || last_part(file.name, "/") == "config.json";
}

InputTree gather_folder(const Candidate& candidate, const fs::path& output) {
  const std::vector<FolderFile> all = walk(*candidate.folder);
  const bool is_remote = is_url(candidate.path);
  const fs::path top = is_remote ? candidate.path : fs::canonical(candidate.path);
  InputTree tree{{candidate.path}, is_remote ? subfolders_of(all) : subfolders_in(top)};
  std::error_code ignored;
  const fs::path own_name =
      fs::weakly_canonical(fs::absolute(output, ignored), ignored).lexically_relative(top);
  std::set<std::string> targets(tree.folders.begin(), tree.folders.end());
  for (const FolderFile& file : all) {
    if (file.failure) std::rethrow_exception(file.failure);
    if (file.contents && file.name != own_name && !candidate.folder->link_target(file.name))
      targets.insert(file.name);
  }
  std::vector<std::string> left_out;
  for (const FolderFile& file : all) {
    if (file.name == own_name) continue;
    const std::optional<fs::path> target = candidate.folder->link_target(file.name);
    if (target && targets.contains(target->lexically_relative(top).string())) {
      tree.links.emplace(file.name, target->lexically_relative(top).string());
    } else if (file.contents && may_follow(file)) {
      tree.files.bytes.emplace(file.name, file.contents);
    } else {
      left_out.push_back(file.name);
    }
  }
  if (!left_out.empty()) {
    tree.warnings.push_back(coded(
        "left_out",
        "these are no files, or links out of the folder, and are left out: " + list_some(left_out, 10)));
  }
  if (tree.files.bytes.empty()) throw Error(candidate.path, "it has no files to pack");
  return tree;
}

}  // namespace

InputTree gather_input(const fs::path& path, const fs::path& output) {
  if (place_of(path)) throw Error(concealed(path), "it is packed already", Hint{"unpack it first"});
  const Candidate candidate = candidate_at(path);
  try {
    return candidate.file ? InputTree{file_with_parts(candidate)} : gather_folder(candidate, output);
  } catch (const fs::filesystem_error& error) {
    throw Error(error.path1().empty() ? path : error.path1(), "cannot list it: " + error.code().message());
  }
}

Files gather_base(const fs::path& path) {
  // Opening a local pack would else go to the network.
  refuse_url(path, "a pack's base must be on a local disk", "download it first");
  const Candidate candidate = unpacked_candidate(path);
  if (candidate.file) return file_with_parts(candidate);
  Files files{candidate.path};
  for (const FolderFile& file : walk(*candidate.folder)) {
    if (file.contents && may_follow(file)) files.bytes.emplace(file.name, file.contents);
  }
  return files;
}

Entry entry_for(const Files& files, const std::string& name) {
  if (name.size() > max_name_bytes)
    throw Error(files.path / name, "its name is longer than the limit of 4,096 bytes");
  constexpr std::uint32_t usual_mode = 0644;
  if (is_url(files.path)) return {.name = name, .mode = usual_mode, .size = files.bytes.at(name)->size()};
  struct stat status{};
  if (::stat((files.path / name).c_str(), &status) != 0)
    throw Error(files.path / name, "it was removed while it was being read", Hint{"try again"});
  return {.name = name,
          .mode = status.st_mode & 0777,
          .modified = static_cast<std::uint64_t>(std::max<std::int64_t>(status.st_mtime, 0)),
          .size = files.bytes.at(name)->size()};
}

}  // namespace ckpt::packs
