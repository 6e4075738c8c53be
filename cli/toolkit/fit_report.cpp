#include "fit_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "terminal.h"

namespace ckpt::cli {

std::string command_that_fits(std::span<const std::string_view> words, const FitOptions& remedy) {
  std::string flags;
  for (const auto& [pattern, replacement] : remedy.renames)
    flags += " --rename " + shell_quote(pattern + '=' + replacement);
  for (const auto& [flag, globs] :
       {std::pair(" --transpose ", &remedy.transpose), std::pair(" --resize ", &remedy.resize),
        std::pair(" --reinit ", &remedy.reinit)}) {
    for (const std::string& glob : *globs) flags += flag + shell_quote(glob);
  }
  std::string command = "ckpt";
  for (const std::string_view word : words.subspan(1)) {
    if (word == "--") command += std::exchange(flags, "");
    command += ' ' + shell_quote(word);
  }
  return command + flags;
}

void print_fitting(const Fitting& fitting) {
  std::vector<std::string> renamed;
  for (const auto& [from, to] : fitting.renamed) renamed.push_back(fmt::format("{} -> {}", from, to));
  Table table("<><");
  const auto add = [&](const char* kind, const std::vector<std::string>& names, std::size_t most) {
    if (names.empty()) return;
    for (std::size_t index = 0; index < std::min(names.size(), most); ++index) {
      const bool is_last = index + 1 == most && names.size() > most;
      table.add({index == 0 ? kind : "", index == 0 ? format_count(names.size()) : "",
                 names[index] + (is_last ? " ..." : "")});
    }
  };
  add("copied", fitting.copied, 1);
  add("renamed", renamed, 2);
  add("transposed", fitting.transposed, 4);
  add("resized", fitting.resized, 8);
  add("reinitialized", fitting.reinitialized, 8);
  add("unused", fitting.unused, 8);
  print_line();
  table.print();
}

}  // namespace ckpt::cli
