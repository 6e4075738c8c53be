#include "failure.h"

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "ckpt/text.h"
#include "fit_report.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

void print_misfits(const std::vector<Misfit>& misfits, const std::string& command) {
  for (const auto& [name, cause, remedy] : misfits)
    print_error_line("  " + name + ": " + cause + " (--" + remedy + ")");
  print_error_line();
  print_error_line("If that is what you mean, run");
  print_error_line("  " + command);
}

}  // namespace

void report_failure(const Error& error, int argc, char** argv) {
  // what() would end at a NUL in a name.
  print_error((error.names_file() ? error.file() + ": " : "") + error.cause() +
              (error.hint().empty() ? "" : "; " + error.hint()));
  const std::vector<std::string_view> words(argv, argv + argc);
  const auto* unfit = dynamic_cast<const DoesNotFit*>(&error);
  const std::string command = unfit ? command_that_fits(words, unfit->remedy) : "";
  if (unfit) print_misfits(unfit->misfits, command);

  // The command line may be what failed, so it is searched and not parsed.
  const auto flags_end = std::ranges::find(words, "--");
  if (std::find(words.begin(), flags_end, "--json") == flags_end) return;
  const auto field = [](const std::string& part) {
    return part.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(valid_utf8(part));
  };
  nlohmann::ordered_json report = {{"message", field(error.cause())},
                                   {"hint", field(unfit ? command : error.hint())},
                                   {"path", field(error.file())}};
  if (unfit) {
    for (const auto& [name, cause, remedy] : unfit->misfits)
      report["misfits"].push_back({{"name", field(name)}, {"cause", field(cause)}, {"remedy", remedy}});
  }
  std::puts(nlohmann::ordered_json{{"error", report}}.dump(2, ' ', true).c_str());
}

}  // namespace ckpt::cli
