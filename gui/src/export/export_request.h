#pragma once

#include <string>

#include "converters/formats.h"

namespace ckpt::gui {

/// Each is a `ckpt` command. In the order of the tabs.
enum class Task { shrink, convert, pack, unpack };

/// All that an export depends on. What does not apply to its task is empty.
struct ExportRequest {
  Task task = Task::shrink;
  std::filesystem::path input;
  std::filesystem::path output;
  /// What a pack holds the difference from.
  std::filesystem::path base;
  RewriteOptions rewrite;
  SaveOptions save;

  /// The `ckpt` command that writes the same bytes.
  std::string command() const;
  /// What run() would report, even if the output exists. `opened` is the input, and only packing needs none.
  SaveReport predict(const Checkpoint* opened, Progress& progress) const;
  /// Opens the input again, since what is copied must pass its checksums, and writes the output.
  SaveReport run(Progress& progress) const;
};

}  // namespace ckpt::gui
