#include "failure.h"

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "ckpt/text.h"
#include "terminal.h"

namespace ckpt::cli {

void report_failure(const Error& error, int argc, char** argv) {
  // what() would end at a NUL in a name.
  print_error((error.names_file() ? error.file() + ": " : "") + error.cause() +
              (error.hint().empty() ? "" : "; " + error.hint()));

  // The command line may be what failed, so it is searched and not parsed.
  const std::vector<std::string_view> words(argv, argv + argc);
  const auto flags_end = std::ranges::find(words, "--");
  if (std::find(words.begin(), flags_end, "--json") == flags_end) return;
  const auto field = [](const std::string& part) {
    return part.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(valid_utf8(part));
  };
  const nlohmann::ordered_json report = {
      {"error",
       {{"message", field(error.cause())}, {"hint", field(error.hint())}, {"path", field(error.file())}}}};
  std::puts(report.dump(2, ' ', true).c_str());
}

}  // namespace ckpt::cli
