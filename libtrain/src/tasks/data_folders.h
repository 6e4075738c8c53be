#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tasks/task.h"

namespace ckpt::train {

/// Reads the one operand of a command, folders with colons between them, and checks that they exist.
Folders data_folders(Options& options);

/// The same, but none if there is no operand. A task without folders can only wrap input.
Folders optional_data_folders(Options& options);

/// Training reads the folders in turn, or streams them all. Everything else reads the first.
Folders folders_to_read(const Folders& folders, const SplitRequest& request);

/// The first of these dictionaries that exists, or else the first. Throws if another has other symbols.
/// Empty if there are none.
std::filesystem::path agreed_dictionary(const std::vector<std::filesystem::path>& paths);
/// The same, for the file of one name in each folder.
std::filesystem::path agreed_dictionary(const Folders& folders, const std::filesystem::path& name);

/// The dictionary in `file`. If it has no tokenizer but is that of the checkpoint in `options`, it gains that
/// one's. With an empty `file`, it is the checkpoint's.
Dictionary task_dictionary(const Options& options, const std::filesystem::path& file, Side side);
/// The same, for the file of one name in each folder.
Dictionary task_dictionary(const Options& options, const Folders& folders, const std::filesystem::path& name,
                           Side side);

/// A stream passes over a folder that lacks the split, where an epoch that is planned would fail on it.
void warn_of_folders_without(const std::string& split, const Folders& folders);

/// A file of a split, such as `train1` of a folder.
struct SplitPart {
  std::filesystem::path folder;
  std::string name;
};

/// The parts that a request reads, by what lies in `subfolder` of each folder. Throws if there is none.
std::vector<SplitPart> find_parts(const Folders& folders, const std::string& subfolder,
                                  const SplitRequest& request);

}  // namespace ckpt::train
