#include "remote/hub_cache.h"

#include "io/input_file.h"
#include "remote/environment.h"
#include "support/strings.h"

namespace ckpt::remote {
namespace {

namespace fs = std::filesystem;

bool is_hexadecimal(std::string_view text) { return text.find_first_not_of("0123456789abcdef") == text.npos; }

StoragePtr file_if_there(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) ? open_file(path) : nullptr;
}

}  // namespace

fs::path hub_home() {
  return path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
}

bool is_commit(std::string_view revision) { return revision.size() == 40 && is_hexadecimal(revision); }

HubCache::HubCache(const std::string& repository)
    : folder_(path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub") /
              replace_all(repository, "/", "--")) {}

std::string HubCache::commit_of(const std::string& revision) const {
  const std::string commit = is_commit(revision) ? revision : text_of_file(folder_ / "refs" / revision);
  std::error_code ignored;
  return is_commit(commit) && fs::is_directory(folder_ / "snapshots" / commit, ignored) ? commit : "";
}

StoragePtr HubCache::find(const std::string& commit, const std::string& name) const {
  return file_if_there(folder_ / "snapshots" / commit / name);
}

StoragePtr HubCache::find(const std::string& commit, const ListedFile& file) const {
  // A blob is named by its hash, so one that came with another commit serves as well.
  StoragePtr found = is_hexadecimal(file.etag) ? file_if_there(folder_ / "blobs" / file.etag) : nullptr;
  if (!found) found = find(commit, file.name);
  return found && found->size() == file.size ? found : nullptr;
}

FileTree HubCache::list(const std::string& commit, const std::string& folder) const {
  const fs::path top = folder_ / "snapshots" / commit / folder;
  FileTree tree;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(top, ignored)) {
    if (StoragePtr file = file_if_there(entry))
      tree.add(entry.path().lexically_relative(top).string(), std::move(file));
  }
  return tree;
}

}  // namespace ckpt::remote
