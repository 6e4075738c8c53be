#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "ckpt/progress.h"

namespace ckpt {

struct Fault {
  /// `truncated`, `checksum`, `nan` or `inf`.
  std::string code;
  std::vector<std::string> paths;
  std::string message;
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

/// Reads every tensor. That it finds no fault does not make a file safe to unpickle.
Verification verify(const std::filesystem::path& path, Progress& progress = Progress::unwatched());

}  // namespace ckpt
