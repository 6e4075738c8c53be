#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

namespace ckpt::remote {

/// The value of the first of these variables that has one, trimmed.
std::string variable(std::initializer_list<const char*> names, const std::string& otherwise = "");
/// The same for a path, in which a leading `~` is the home folder.
std::filesystem::path path_variable(std::initializer_list<const char*> names, const std::string& otherwise);
/// True if one of them is `1`, `on`, `yes` or `true`.
bool is_switched_on(std::initializer_list<const char*> names);

/// A short file of settings, trimmed. Empty if there is none.
std::string text_of_file(const std::filesystem::path& path);
std::string trimmed(std::string_view text);

}  // namespace ckpt::remote
