#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "ckpt/progress.h"
#include "ckpt/triage.h"

namespace ckpt {

struct Fault {
  /// `truncated`, `checksum`, `unreadable`, `meta`, `nan`, `inf`, `magnitude` or `config`; when strict, also
  /// `unread`, `import` or `credentials`.
  std::string code;
  std::vector<std::string> paths;
  std::string message;
  /// Of `nan`, `inf` and `magnitude`: where the values are.
  std::vector<BadValues> tensors;
  /// Of `config`: the setting that contradicts the tensors.
  std::string field;
};

/// A class or function that Python would import to load the file.
struct Import {
  std::string name;
  /// `torch.load(weights_only=True)` allows it by default.
  bool weights_only = false;
};

struct Verification {
  std::string format;
  std::uint64_t tensors = 0;
  /// The tensors that the file has a checksum for.
  std::uint64_t checksummed = 0;
  std::vector<Fault> faults;
  std::vector<Import> imports;
  std::vector<std::string> warnings;
};

struct VerifyOptions {
  /// Count as a fault too what a release should not have: a part that was not read, a credential, or a pickle
  /// that `weights_only=True` refuses.
  bool strict = false;
};

/// Reads every tensor, in every file of a folder. That it finds no fault does not make a file safe to
/// unpickle.
Verification verify(const std::filesystem::path& path, Progress& progress = Progress::unwatched());
Verification verify(const std::filesystem::path& path, const VerifyOptions& options,
                    Progress& progress = Progress::unwatched());

}  // namespace ckpt
