#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ckpt::manual {

/// A command, or a flag under all its names.
struct Entry {
  std::vector<std::string> names;
  /// Such as `OUT` or `fp16|bf16`. Empty for a switch.
  std::string argument;
  std::string help;

  /// The values that it takes, where the help lists them.
  std::vector<std::string> choices() const;
};

struct Section {
  std::string heading;
  std::vector<Entry> entries;
  /// Flags that are only named, such as those with no effect.
  std::string other_flags;
};

/// What a program says for --help, which it renders from the declarations of its options.
struct HelpPage {
  /// Empty for `ckpt` itself.
  std::string command;
  std::string purpose;
  std::vector<std::string> usage;
  std::vector<Section> sections;
  std::string remarks;

  std::vector<Entry> entries() const;
};

/// Null if the command's program is not there.
std::optional<HelpPage> ask_for_help(const std::string& program, const std::string& command);

std::string man_page(const HelpPage& page, const std::vector<HelpPage>& commands);
std::string bash_completion(const HelpPage& program, const std::vector<HelpPage>& commands);
std::string zsh_completion(const HelpPage& program, const std::vector<HelpPage>& commands);

}  // namespace ckpt::manual
