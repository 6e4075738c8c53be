#include "folder/walk.h"

#include <algorithm>

namespace ckpt {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// The cache keeps `REPOSITORY/snapshots/REVISION` as links into `REPOSITORY/blobs`. Empty anywhere else.
fs::path blobs_of(const fs::path& folder) {
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (above.parent_path().filename() == "snapshots") return above.parent_path().parent_path() / "blobs";
  }
  return {};
}

class Walker {
 public:
  explicit Walker(const InputFolder& top) {
    std::error_code ignored;
    top_ = fs::canonical(top.path(), ignored);
    blobs_ = blobs_of(top_);
  }

  std::vector<FolderFile> files;

  void add_folder(const InputFolder& folder, const std::string& prefix) {
    for (const std::string& name : folder.list()) {
      constexpr std::size_t most_entries = 200'000;
      if (++entries_ > most_entries)
        throw Error("it holds more files than the limit of 200,000", Hint{"name the model's own folder"});
      const std::optional<fs::path> target = folder.link_target(name);
      const InputFolder::Kind kind = folder.kind_of(name);
      if (kind == InputFolder::Kind::folder && !target) {
        add_folder(*folder.subfolder(name), prefix + name + '/');
        continue;
      }
      FolderFile& file = files.emplace_back(FolderFile{prefix + name});
      file.is_outside = target && !lies_in(*target, top_) && !lies_in(*target, blobs_);
      try {
        if (kind == InputFolder::Kind::file) file.contents = folder.open(name);
      } catch (const Error&) {
        file.failure = std::current_exception();
      }
    }
  }

 private:
  fs::path top_;
  fs::path blobs_;
  std::size_t entries_ = 0;
};

}  // namespace

std::vector<FolderFile> walk(const InputFolder& folder) {
  Walker walker(folder);
  walker.add_folder(folder, "");
  std::ranges::sort(walker.files, {}, &FolderFile::name);
  return std::move(walker.files);
}

}  // namespace ckpt
