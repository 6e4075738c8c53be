#pragma once

#include <filesystem>
#include <vector>

namespace ckpt {

/// Throws unless a model folder may be written at `target`.
void check_folder_writable(const std::filesystem::path& target, bool overwrite);

/// The files of the model in `target`, which a new one would remove.
std::vector<std::filesystem::path> old_model_in(const std::filesystem::path& target);

/// A folder that appears at its target whole, on commit(), or not at all.
/// Where it replaces one, all files there but the old model's and those written anew carry over.
class OutputFolder {
 public:
  OutputFolder(const std::filesystem::path& target, bool overwrite);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// Where to write its files meanwhile.
  const std::filesystem::path& staging() const { return staging_; }
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path staging_;
  bool overwrite_;
};

}  // namespace ckpt
