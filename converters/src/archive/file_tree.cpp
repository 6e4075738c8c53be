#include "archive/file_tree.h"

#include "container/parts.h"
#include "support/strings.h"

namespace ckpt {

void FileTree::add(std::string_view name, StoragePtr bytes) {
  constexpr std::size_t most_files = 200'000;
  constexpr std::size_t longest_name = 4096;
  constexpr std::size_t deepest = 64;
  const auto refuse = [&](std::string_view flaw) {
    throw Error("it lists the file \"" + std::string(name.substr(0, 200)) + "\", " + std::string(flaw));
  };
  if (files_.size() >= most_files)
    throw Error("it holds more files than the limit of 200,000", Hint{"name the model's own folder"});
  std::vector<std::string_view> parts = split(name.substr(0, longest_name), "/");
  std::erase_if(parts, [](std::string_view part) { return part.empty() || part == "."; });
  if (parts.empty() || !stays_inside(name)) refuse("which is not inside its folder");
  if (name.size() > longest_name || parts.size() > deepest)
    refuse("whose name is past the limit of 4,096 bytes or 64 folders");

  std::string plain;
  for (const std::string_view part : parts) {
    plain.append(plain.empty() ? "" : "/").append(part);
    if (files_.contains(plain)) refuse("whose place another file has");
  }
  if (const auto next = files_.lower_bound(plain + '/');
      next != files_.end() && next->first.starts_with(plain + '/'))
    refuse("whose place a folder has");
  files_.emplace(std::move(plain), std::move(bytes));
}

}  // namespace ckpt
