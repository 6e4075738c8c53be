#pragma once

#include <filesystem>
#include <string>

#include "archive/file_tree.h"
#include "remote/replies.h"

namespace ckpt::remote {

/// Where the Hub's clients keep their token and their cache.
std::filesystem::path hub_home();
bool is_commit(std::string_view revision);

/// What those clients have downloaded of one repository. ckpt only reads it.
class HubCache {
 public:
  /// Of `models/ORG/NAME`, for example.
  explicit HubCache(const std::string& repository);

  /// As of the last download. Empty if there was none.
  std::string commit_of(const std::string& revision) const;
  /// Each of these is null or empty for what has not been downloaded.
  StoragePtr find(const std::string& commit, const std::string& name) const;
  StoragePtr find(const std::string& commit, const ListedFile& file) const;
  FileTree list(const std::string& commit, const std::string& folder) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace ckpt::remote
