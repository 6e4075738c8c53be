#include "ckpt/help_page.h"

#include <fmt/format.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "support/strings.h"

namespace ckpt {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HelpEntry, names, argument, help, choices, is_required)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HelpSection, heading, entries, other_flags)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HelpPage, command, purpose, operands, sections, remarks)

namespace {

constexpr std::size_t page_width = 110;
constexpr std::size_t command_column = 15;
constexpr std::size_t flag_column = 36;

/// Continues a line that is `indent` wide with `text`, breaking it at spaces.
std::string wrapped(std::string_view text, std::size_t indent) {
  std::string result;
  while (indent + text.size() > page_width) {
    const std::size_t space = text.rfind(' ', page_width - indent);
    if (space == std::string_view::npos) break;
    result += fmt::format("{}\n{:{}}", text.substr(0, space), "", indent);
    text.remove_prefix(space + 1);
  }
  return result.append(text) + '\n';
}

std::string row_of(const HelpEntry& entry, std::size_t column) {
  std::string term = "  " + entry.term();
  if (term.size() + 2 > column) term += fmt::format("\n{:{}}", "", column);
  return fmt::format("{:{}}{}", term, column,
                     wrapped(entry.help + (entry.is_required ? " (required)" : ""), column));
}

}  // namespace

std::string HelpEntry::term() const { return join(names, ", ") + (argument.empty() ? "" : " ") + argument; }

HelpSection& HelpPage::section(const std::string& heading) {
  const auto found = std::ranges::find(sections, heading, &HelpSection::heading);
  return found != sections.end() ? *found : sections.emplace_back(HelpSection{heading});
}

std::vector<HelpEntry> HelpPage::entries() const {
  std::vector<HelpEntry> all;
  for (const HelpSection& part : sections) all.insert(all.end(), part.entries.begin(), part.entries.end());
  return all;
}

std::string HelpPage::usage() const {
  return fmt::format("ckpt {}{}{} [FLAGS]", command, command.empty() ? "" : " ", operands);
}

std::string render(const HelpPage& page) {
  if (std::getenv(help_as_json_variable)) return nlohmann::json(page).dump() + '\n';
  std::string text = fmt::format("{}.\n\nusage: {}\n", page.purpose, page.usage());
  for (const HelpSection& section : page.sections) {
    text += fmt::format("\n{}:\n", section.heading);
    for (const HelpEntry& entry : section.entries)
      text += row_of(entry, page.command.empty() ? command_column : flag_column);
    if (!section.other_flags.empty()) text += "  " + wrapped(join(section.other_flags, " "), 2);
  }
  return page.remarks.empty() ? text : text + '\n' + wrapped(page.remarks, 0);
}

HelpPage help_page_from_json(std::string_view json) { return nlohmann::json::parse(json).get<HelpPage>(); }

}  // namespace ckpt
