#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/diff.h"
#include "ckpt/merge.h"
#include "converters/formats.h"

namespace ckpt::cli {

/// What the flags that commands share have asked for, and what their reports need to know.
struct Invocation {
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path output;
  bool json = false;
  /// Leave nothing out of the report.
  bool all = false;
  /// The breakdowns of `inspect`.
  std::vector<std::string> by = {"section", "dtype"};

  /// Reports read most tensors only in part, so checking them is left to `verify` and the writers.
  ReadOptions read{.verify_checksums = false};
  InspectOptions inspect;
  DiffOptions diff;
  SaveOptions save;
  /// A LoRA to merge into the input, if not empty.
  std::filesystem::path adapter;
  MergeOptions merge;
};

/// Parses the command line and runs its command. Returns the exit status, or throws Error.
int run(int argc, char** argv);

}  // namespace ckpt::cli
