#pragma once

// What the name of a file or a folder suggests. None of it is evidence enough to remove anything.

#include <string>
#include <string_view>

namespace ckpt {

/// By its extension. Files of data share some of those, so their contents decide.
bool may_be_checkpoint_file(const std::string& name);
/// True where the extension is used for little else, so that a file which cannot be read is worth a line.
bool is_surely_checkpoint_file(const std::string& name);
/// True where a word of the name speaks of a model.
bool speaks_of_model(std::string_view name);

/// `checkpoint-500`, `global_step500` or `epoch_3`, and nothing more.
bool names_save_folder(std::string_view name);

/// `best`, as a whole word.
bool says_best(std::string_view name);
/// `last` or `latest`, as a whole word.
bool says_last(std::string_view name);
/// `best.pt`, `model_best.pth.tar` or `checkpoint_last.pt`, but not `best_of_five.pt`.
bool says_only_best_or_last(std::string_view name);

/// The hidden name under which a folder is removed, so that nobody finds half of it.
std::string removal_name_for(const std::string& name);
bool is_removal_name(std::string_view name);

}  // namespace ckpt
