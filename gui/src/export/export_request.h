#pragma once

#include <string>

#include "converters/formats.h"

namespace ckpt::gui {

/// All that an export depends on.
struct ExportRequest {
  std::filesystem::path input;
  std::filesystem::path output;
  RewriteOptions rewrite;
  SaveOptions save;

  /// The `ckpt` command that writes the same bytes.
  std::string command() const;
  /// What run() would report, even if the output exists. `opened` is the input.
  SaveReport predict(const Checkpoint& opened, Progress& progress) const;
  /// Opens the input again, since what is copied must pass its checksums, and writes the output.
  SaveReport run(Progress& progress) const;
};

}  // namespace ckpt::gui
