#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "archive/file_tree.h"
#include "remote/session.h"

namespace ckpt::remote {

/// The files of a repository, a bucket or a web server's folder, by their names with slashes.
class Store {
 public:
  virtual ~Store() = default;

  /// Null if there is no such file.
  virtual StoragePtr find(const std::string& name) = 0;
  /// All that lies under `folder`, which is empty or ends in a slash. Empty if there is no such folder.
  virtual FileTree list(const std::string& folder) = 0;
  /// What to say where neither has found anything.
  virtual Error absence() const {
    return Error("there is no such file or folder", Hint{"check its spelling"});
  }

  /// What messages put before a name.
  std::string root;
  SessionPtr session;
};

/// What a URL names.
struct Location {
  std::shared_ptr<Store> store;
  std::string name;
};

Location locate_on_web(const std::filesystem::path& url);
Location locate_on_hub(const std::string& url);
Location locate_in_s3(const std::string& url);

/// The `hf://` form of a link to a file or folder of the Hub, such as a browser shows. Any other URL as it
/// is.
std::string as_hub_url(const std::string& url);

}  // namespace ckpt::remote
