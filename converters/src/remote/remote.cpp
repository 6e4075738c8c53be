#include "remote/remote.h"

#include <algorithm>
#include <mutex>

#include "ckpt/url.h"
#include "folder/file_roles.h"
#include "io/foreign_files.h"
#include "remote/ranged_file.h"
#include "remote/store.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// Until it is listed, it asks for each file by name, which takes less and which every server allows.
class RemoteFolder final : public InputFolder {
 public:
  /// `prefix` is empty or ends in a slash.
  RemoteFolder(const fs::path& path, std::shared_ptr<remote::Store> store, std::string prefix,
               InputFolderPtr listed = nullptr)
      : InputFolder(path), store_(std::move(store)), prefix_(std::move(prefix)), listed_(std::move(listed)) {}

  const remote::Store& store() const { return *store_; }

  Kind kind_of(const std::string& name) const override {
    const std::lock_guard lock(mutex_);
    if (listed_) return listed_->kind_of(name);
    return find(name) ? Kind::file : Kind::absent;
  }

  std::vector<std::string> list() const override {
    const std::lock_guard lock(mutex_);
    if (!listed_) listed_ = blaming(path(), [&] { return store_->list(prefix_).as_folder(path()); });
    return listed_->list();
  }

  InputFilePtr open(const std::string& name) const override {
    const std::lock_guard lock(mutex_);
    if (listed_) return listed_->open(name);
    if (!find(name)) throw Error(path() / name, "cannot open it: there is no such file");
    return std::make_shared<InputFile>(path() / name, find(name));
  }

  InputFolderPtr subfolder(const std::string& name) const override {
    const std::lock_guard lock(mutex_);
    if (listed_) return listed_->subfolder(name);
    return std::make_shared<RemoteFolder>(path() / name, store_, prefix_ + name + '/');
  }

 private:
  const StoragePtr& find(const std::string& name) const {
    if (!found_.contains(name))
      found_[name] = blaming(path() / name, [&] { return store_->find(prefix_ + name); });
    return found_[name];
  }

  std::shared_ptr<remote::Store> store_;
  std::string prefix_;
  mutable std::mutex mutex_;
  mutable InputFolderPtr listed_;
  mutable std::map<std::string, StoragePtr> found_;
};

/// A folder's reader takes its files one by one, and would wait for each in turn.
void prefetch_heads(const FileTree& tree) {
  constexpr std::size_t most_files = 500;
  std::size_t count = 0;
  for (const auto& [name, bytes] : tree.files()) {
    const auto* file = dynamic_cast<const remote::RangedFile*>(bytes.get());
    const FileRole role = role_by_name(name);
    const bool is_read = role == FileRole::settings
                             ? name.ends_with(".json")
                             : may_hold_tensors(name) && role != FileRole::hidden && role != FileRole::log;
    if (file && is_read && ++count <= most_files) file->prefetch_head();
  }
}

remote::Location locate(const fs::path& path) {
  const std::string url = remote::as_hub_url(path.string());
  if (url.starts_with("hf:")) return remote::locate_on_hub(url);
  return url.starts_with("s3:") ? remote::locate_in_s3(url) : remote::locate_on_web(path);
}

}  // namespace

Candidate candidate_at_url(const fs::path& url) {
  const fs::path path = concealed(url);
  return blaming(path, [&]() -> Candidate {
    const auto [store, name] = locate(path);
    const bool is_folder = name.empty() || name.ends_with('/');
    if (const StoragePtr bytes = is_folder ? nullptr : store->find(name)) {
      const auto file = std::make_shared<InputFile>(path, bytes);
      const std::string prefix = name.substr(0, name.rfind('/') + 1);
      return {path, file, file->head(head_bytes),
              std::make_shared<RemoteFolder>(store->root + prefix, store, prefix)};
    }
    const std::string prefix = is_folder ? name : name + '/';
    const FileTree tree = store->list(prefix);
    if (tree.files().empty()) throw store->absence();
    prefetch_heads(tree);
    return {.path = path,
            .folder = std::make_shared<RemoteFolder>(path, store, prefix, tree.as_folder(path))};
  });
}

void check_transfers(const Candidate& candidate) {
  const auto* folder = dynamic_cast<const RemoteFolder*>(candidate.folder.get());
  if (folder && folder->store().session) folder->store().session->check();
}

std::optional<NestedUrl> split_url_after(const fs::path& url, std::span<const std::string_view> endings) {
  const std::string whole = revealed(url);
  const std::size_t query =
      std::min(whole.size(), whole.starts_with("http") ? whole.find_first_of("?#") : whole.npos);
  const std::string path = whole.substr(0, query) + '/';
  for (std::size_t slash = path.find('/', path.find("://") + 3);
       (slash = path.find('/', slash + 1)) != path.npos;) {
    const std::string outer = path.substr(0, slash);
    if (std::ranges::none_of(endings, [&](std::string_view ending) { return outer.ends_with(ending); }))
      continue;
    const std::string inside = path.substr(slash + 1);
    return NestedUrl{concealed(outer + whole.substr(query)),
                     inside.substr(0, inside.find_last_not_of('/') + 1)};
  }
  return std::nullopt;
}

}  // namespace ckpt
