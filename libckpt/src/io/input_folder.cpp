#include "io/input_folder.h"

#include <algorithm>
#include <set>

namespace ckpt {
namespace {

namespace fs = std::filesystem;

class LocalFolder final : public InputFolder {
 public:
  using InputFolder::InputFolder;

  Kind kind_of(const std::string& name) const override {
    std::error_code ignored;
    const fs::file_status status = fs::status(path() / name, ignored);
    if (fs::is_regular_file(status)) return Kind::file;
    if (fs::is_directory(status)) return Kind::folder;
    return fs::exists(fs::symlink_status(path() / name, ignored)) ? Kind::other : Kind::absent;
  }

  std::optional<fs::path> link_target(const std::string& name) const override {
    std::error_code ignored;
    if (!fs::is_symlink(path() / name, ignored)) return std::nullopt;
    return fs::canonical(path() / name, ignored);
  }

  std::vector<std::string> list() const override {
    std::vector<std::string> names;
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(path().empty() ? "." : path(), error))
      names.push_back(entry.path().filename().string());
    if (error) throw Error(path(), "cannot list it: " + error.message());
    std::ranges::sort(names);
    return names;
  }

  InputFilePtr open(const std::string& name) const override { return open_file(path() / name); }
  InputFolderPtr subfolder(const std::string& name) const override { return open_folder(path() / name); }
};

class ListedFolder final : public InputFolder {
 public:
  ListedFolder(const fs::path& place, std::map<std::string, StoragePtr> files)
      : InputFolder(place), files_(std::move(files)) {}

  Kind kind_of(const std::string& name) const override {
    if (const auto found = files_.find(name); found != files_.end())
      return found->second ? Kind::file : Kind::other;
    const auto next = files_.lower_bound(name + '/');
    return next != files_.end() && next->first.starts_with(name + '/') ? Kind::folder : Kind::absent;
  }

  std::vector<std::string> list() const override {
    std::set<std::string> names;
    for (const auto& [name, bytes] : files_) names.insert(name.substr(0, name.find('/')));
    return {names.begin(), names.end()};
  }

  InputFilePtr open(const std::string& name) const override {
    const auto found = files_.find(name);
    if (found == files_.end() || !found->second)
      throw Error(path() / name, "cannot open it: there is no such file");
    return std::make_shared<InputFile>(path() / name, found->second);
  }

  InputFolderPtr subfolder(const std::string& name) const override {
    const std::string prefix = name + '/';
    std::map<std::string, StoragePtr> inside;
    for (auto file = files_.lower_bound(prefix); file != files_.end() && file->first.starts_with(prefix);
         ++file)
      inside.emplace(file->first.substr(prefix.size()), file->second);
    return folder_of_files(path() / name, std::move(inside));
  }

 private:
  std::map<std::string, StoragePtr> files_;
};

}  // namespace

InputFolderPtr open_folder(const fs::path& path) { return std::make_shared<LocalFolder>(path); }

InputFolderPtr folder_of_files(const fs::path& path, std::map<std::string, StoragePtr> files) {
  return std::make_shared<ListedFolder>(path, std::move(files));
}

}  // namespace ckpt
