// The --help of the program and of each command. ckpt-train and ckpt-gui lay theirs out alike, and cli/manual
// makes the man pages and the completions from all three. A header, since CLI11 is slow to compile twice.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "hand_over.h"

namespace ckpt::cli {

/// The heading of the flags that are given no other.
inline constexpr const char* own_flags = "Flags";
inline constexpr std::size_t command_column = 14;
inline constexpr std::size_t flag_column = 34;

/// Rows under headings, which keep the order in which they first came.
class Listing {
 public:
  void add(const std::string& heading, const std::string& term, std::string_view help, std::size_t column) {
    auto section = std::ranges::find(sections_, heading, &Section::first);
    if (section == sections_.end()) section = sections_.insert(section, {heading, ""});
    const bool fits = term.size() + 4 <= column;
    section->second += fits ? fmt::format("  {:{}}{}\n", term, column - 2, help)
                            : fmt::format("  {}\n{:{}}{}\n", term, "", column, help);
  }

  std::string text() const {
    std::string all;
    for (const auto& [heading, rows] : sections_) all += fmt::format("\n{}:\n{}", heading, rows);
    return all;
  }

 private:
  using Section = std::pair<std::string, std::string>;

  std::vector<Section> sections_;
};

inline std::string program_help(const CLI::App& app) {
  Listing listing;
  for (const CLI::App* command : app.get_subcommands({}))
    listing.add(command->get_group(), command->get_name(), command->get_description(), command_column);
  for (const Delegated& entry : delegated_commands())
    listing.add("Handed to the programs beside this one", std::string(entry.command), entry.description,
                command_column);
  return fmt::format(
      "{}\n\nusage: ckpt COMMAND [FLAGS]\n{}\n`ckpt COMMAND --help` lists a command's flags, and `ckpt "
      "--version` gives the version.\n"
      "Exit status: 0 done; 1 diff found a difference or verify a fault; 2 an error.\n",
      app.get_description(), listing.text());
}

inline std::string command_help(const CLI::App& app) {
  Listing listing;
  std::string operands;
  // A command's own flags are declared last, and matter most.
  for (const bool own : {true, false}) {
    for (const CLI::Option* option : app.get_options()) {
      if (option == app.get_help_ptr() || (option->get_group() == own_flags) != own) continue;
      if (option->get_positional()) {
        operands = option->get_option_text();
        continue;
      }
      std::string term = option->get_snames().empty() ? "" : '-' + option->get_snames().front() + ", ";
      term += "--" + option->get_lnames().front();
      if (!option->get_option_text().empty()) term += ' ' + option->get_option_text();
      listing.add(option->get_group(), term,
                  option->get_description() + (option->get_required() ? " (required)" : ""), flag_column);
    }
  }
  return fmt::format("{}.\n\nusage: ckpt {} {} [FLAGS]\n{}", app.get_description(), app.get_name(), operands,
                     listing.text());
}

inline std::string help_of(const CLI::App& app) {
  return app.get_parent() ? command_help(app) : program_help(app);
}

}  // namespace ckpt::cli
