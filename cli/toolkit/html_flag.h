#pragma once

#include "command_line.h"
#include "converters/pages.h"

namespace ckpt::cli {

inline void add_html_flag(CLI::App& app, Invocation& given) {
  CLI::Option* html =
      add_path(app, "--html", given.output, "FILE", "Also write the report as one self-contained page");
  app.add_flag("--force", given.save.overwrite, "Replace that page if it exists")
      ->needs(html)
      ->group("Report");
  html->group("Report");
}

/// As report(), and writes the page that `--html` asks for.
template <typename Job>
auto report_with_page(const Invocation& invocation, std::string title, Job job) {
  if (invocation.output.empty()) return report(invocation, job);
  check_page_destination(invocation.output, invocation.save.overwrite);
  const std::vector<std::filesystem::path>& inputs = invocation.inputs;
  title += ' ' + inputs.front().string();
  if (inputs.size() > 1)
    title += inputs.size() == 2 ? ' ' + inputs.back().string()
                                : " and " + std::to_string(inputs.size() - 1) + " more";
  return report(invocation, [&] {
    auto result = job();
    save_page(html_page(result, title), invocation.output, invocation.save.overwrite);
    return result;
  });
}

}  // namespace ckpt::cli
