#pragma once

// What a program declares about a command. Its --help, man page, completions and Python function all come
// from it.

#include <string>
#include <string_view>
#include <vector>

namespace ckpt {

/// A command, or a flag under all its names.
struct HelpEntry {
  std::vector<std::string> names;
  /// Such as `OUT` or `fp16|bf16`. Empty for a switch.
  std::string argument;
  std::string help;
  /// Empty if it takes any value.
  std::vector<std::string> choices;
  bool is_required = false;

  /// Such as `-o, --output OUT`.
  std::string term() const;
};

struct HelpSection {
  std::string heading;
  std::vector<HelpEntry> entries;
  /// Flags that are only named, such as those with no effect.
  std::vector<std::string> other_flags;
};

struct HelpPage {
  /// Empty for `ckpt` itself.
  std::string command;
  std::string purpose;
  /// What comes between the command and its flags, such as `A B`.
  std::string operands;
  std::vector<HelpSection> sections;
  std::string remarks;

  /// Adds it at the end if it is new.
  HelpSection& section(const std::string& heading);
  std::vector<HelpEntry> entries() const;
  /// Such as `ckpt diff A B [FLAGS]`.
  std::string usage() const;
};

/// If this variable is set, --help prints the page as JSON, for the build's generators.
inline constexpr const char* help_as_json_variable = "CKPT_HELP_AS_JSON";

/// What --help prints.
std::string render(const HelpPage& page);
HelpPage help_page_from_json(std::string_view json);

}  // namespace ckpt
