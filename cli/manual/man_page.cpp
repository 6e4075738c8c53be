#include "pages.h"
#include "support/strings.h"

namespace ckpt::manual {
namespace {

/// A line of roff that is only text.
std::string roff(std::string_view text) {
  std::string line = replace_all(text, "\\", "\\e");
  for (const auto& [letter, name] : {std::pair("-", "\\-"), {"'", "\\(aq"}, {"`", "\\(ga"}, {"\n", " "}})
    line = replace_all(line, letter, name);
  return "\\&" + line + '\n';
}

std::string title_of(const HelpPage& page) { return page.command.empty() ? "ckpt" : "ckpt-" + page.command; }

}  // namespace

std::string man_page(const HelpPage& page, const std::vector<HelpPage>& commands) {
  std::string out =
      ".TH " + title_of(page) + " 1 \"\" \"ckpt " CKPT_VERSION "\" \"ckpt manual\"\n.nh\n.ad l\n";
  out += ".SH NAME\n" + roff(title_of(page) + " - " + page.purpose).substr(2) + ".SH SYNOPSIS\n";
  out += roff(page.usage());
  for (const HelpSection& section : page.sections) {
    out += ".SH\n" + roff(section.heading);
    for (const HelpEntry& entry : section.entries) out += ".TP\n.B\n" + roff(entry.term()) + roff(entry.help);
    if (!section.other_flags.empty()) out += roff(join(section.other_flags, " "));
  }
  if (!page.remarks.empty()) out += ".SH NOTES\n" + roff(page.remarks);
  std::vector<std::string> others;
  for (const HelpPage& command : commands) others.push_back(title_of(command) + "(1)");
  return out + ".SH SEE ALSO\n" + roff(page.command.empty() ? join(others, ", ") : "ckpt(1)") + ".PP\n" +
         roff("The full manual is in share/doc/ckpt.");
}

}  // namespace ckpt::manual
