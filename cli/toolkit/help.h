// The help pages of the program and of each command. A header, since CLI11 is slow to compile twice.
#pragma once

#include <CLI/CLI.hpp>

#include "ckpt/help_page.h"
#include "hand_over.h"

namespace ckpt::cli {

/// The heading of the flags that are given no other.
inline constexpr const char* own_flags = "Flags";

inline HelpPage program_help(const CLI::App& app) {
  HelpPage page{.purpose = app.get_description(),
                .operands = "COMMAND",
                .remarks =
                    "`ckpt COMMAND --help` lists a command's flags, and `ckpt --version` gives the version. "
                    "Exit status: 0 done; 1 diff found a difference or verify a fault; 2 an error."};
  for (const CLI::App* command : app.get_subcommands({}))
    page.section(command->get_group())
        .entries.push_back({{command->get_name()}, "", command->get_description()});
  for (const Delegated& entry : delegated_commands())
    page.section("Handed to the programs beside this one")
        .entries.push_back({{std::string(entry.command)}, "", std::string(entry.description)});
  return page;
}

inline HelpEntry entry_for(const CLI::Option& option) {
  HelpEntry entry{.argument = option.get_option_text(),
                  .help = option.get_description(),
                  .is_required = option.get_required()};
  if (!option.get_snames().empty()) entry.names.push_back('-' + option.get_snames().front());
  entry.names.push_back("--" + option.get_lnames().front());
  if (entry.argument.find('|') != std::string::npos) entry.choices = CLI::detail::split(entry.argument, '|');
  return entry;
}

inline HelpPage command_help(const CLI::App& app) {
  HelpPage page{app.get_name(), app.get_description()};
  // A command's own flags are declared last, and matter most.
  for (const bool own : {true, false}) {
    for (const CLI::Option* option : app.get_options()) {
      if (option == app.get_help_ptr() || (option->get_group() == own_flags) != own) continue;
      if (option->get_positional()) {
        page.operands = option->get_option_text();
      } else {
        page.section(option->get_group()).entries.push_back(entry_for(*option));
      }
    }
  }
  return page;
}

inline std::string help_of(const CLI::App& app) {
  return render(app.get_parent() ? command_help(app) : program_help(app));
}

}  // namespace ckpt::cli
