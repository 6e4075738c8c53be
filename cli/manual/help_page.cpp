#include "help_page.h"

#include <cstdio>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt::manual {
namespace {

std::string_view trimmed(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

/// `-o, --output OUT    Where to write`, or `inspect    Show where`.
Entry parse_entry(std::string_view row) {
  const std::size_t gap = std::min(row.find("  "), row.size());
  Entry entry{.help = std::string(trimmed(row.substr(gap)))};
  for (std::string_view word : split(row.substr(0, gap), " ")) {
    if (word.ends_with(',')) word.remove_suffix(1);
    if (entry.names.empty() || word.starts_with('-')) {
      entry.names.emplace_back(word);
    } else {
      entry.argument += word;
    }
  }
  return entry;
}

void add_row(Section& section, std::string_view line) {
  const std::string_view row = trimmed(line);
  if (!line.starts_with("   ")) {
    const bool only_names = section.heading.starts_with("Accepted") || section.heading.starts_with("Refused");
    if (only_names) return static_cast<void>(section.other_flags.append(row).append(" "));
    section.entries.push_back(parse_entry(row));
  } else if (!section.entries.empty()) {
    std::string& help = section.entries.back().help;
    help.append(help.empty() ? "" : " ").append(row);
  }
}

HelpPage parse_page(std::string command, std::string_view text) {
  HelpPage page{std::move(command)};
  for (const std::string_view line : split(text, "\n")) {
    if (line.empty()) continue;
    if (page.purpose.empty()) {
      page.purpose = line;
    } else if (line.starts_with("usage: ") || (line.starts_with(' ') && page.sections.empty())) {
      page.usage.emplace_back(trimmed(line.substr(line.starts_with(' ') ? 0 : line.find(' '))));
    } else if (line.starts_with(' ')) {
      add_row(page.sections.back(), line);
    } else if (line.ends_with(':')) {
      page.sections.push_back({std::string(line.substr(0, line.size() - 1))});
    } else {
      page.remarks.append(line).append("\n");
    }
  }
  if (page.usage.empty() || page.entries().empty())
    throw Error("the help of `ckpt " + page.command + "` has an unknown layout");
  return page;
}

}  // namespace

std::vector<std::string> Entry::choices() const {
  // The trainer ends a flag's help with them, as in `the schedule: fixed, cosine (default: fixed)`.
  const std::string_view sentence = std::string_view(help).substr(0, help.rfind(" (default: "));
  const bool in_help = argument == "X" && contains(sentence, ": ");
  const std::string list =
      in_help ? replace_all(sentence.substr(sentence.rfind(": ") + 2), ", ", "|") : argument;
  if (!contains(list, "|") || list.find_first_of(" '\"()") != list.npos) return {};
  const std::vector<std::string_view> words = split(list, "|");
  return {words.begin(), words.end()};
}

std::vector<Entry> HelpPage::entries() const {
  std::vector<Entry> all;
  for (const Section& section : sections)
    all.insert(all.end(), section.entries.begin(), section.entries.end());
  return all;
}

std::optional<HelpPage> ask_for_help(const std::string& program, const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): this runs at build time, on the program that was just built
  std::FILE* pipe = ::popen((shell_quote(program) + ' ' + command + " --help 2>&1").c_str(), "r");
  if (!pipe) throw Error(program, "cannot run it");
  std::string text;
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe))
    text += static_cast<char>(letter);
  if (::pclose(pipe) == 0) return parse_page(command, text);
  if (contains(text, "needs this program")) return std::nullopt;
  throw Error(program, command + " --help failed: " + text);
}

}  // namespace ckpt::manual
