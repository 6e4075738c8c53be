#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "tasks/task.h"

namespace ckpt::train {

/// Each epoch opens the training data anew, and must find what the run began with. Files may be added.
class DataWatch {
 public:
  /// Notes the files of `subset` as they are now.
  DataWatch(const Folders& folders, const std::string& subset);

  /// Throws if one has been changed, replaced or removed.
  void check() const;

 private:
  void add_files(const std::filesystem::path& folder, const std::string& subset);

  std::map<std::filesystem::path, std::uint64_t> stamps_;
};

}  // namespace ckpt::train
