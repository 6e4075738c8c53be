#include "ckpt/url.h"
#include "commands.h"
#include "html_flag.h"
#include "pack_reports.h"
#include "reports.h"

namespace ckpt::cli {
namespace {

Inspected inspect_input(const Invocation& invocation) {
  const Checkpoint checkpoint = open_input(invocation);
  Inspected result{inspect(checkpoint, invocation.inspect, job_progress()),
                   summarize_pack(invocation.inputs.front())};
  if (!result.pack && !invocation.inspect.quick)
    result.estimated_packed_bytes = estimate_packed_bytes(checkpoint);
  return result;
}

}  // namespace

void add_inspect_and_config(CommandLine& line) {
  Invocation& given = line.invocation;
  const auto is_full = std::make_shared<bool>();
  CLI::App& app = line.add_command(
      "Looking", "inspect", "Show where a checkpoint's bytes went, and what could go",
      [is_full](Invocation& invocation) {
        InspectOptions& options = invocation.inspect;
        if (is_url(invocation.inputs.front()))
          options.quick = !*is_full && !options.hashes && !options.statistics;
        report_with_page(invocation, "ckpt inspect", [&] { return inspect_input(invocation); });
        return 0;
      });
  one_of({"section", "dtype", "module"},
         app.add_option("--by", given.by, "The breakdowns, separated by commas (default: section,dtype)"))
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_flag("--tensors", given.inspect.tensors, "List every tensor");
  CLI::Option* hash =
      app.add_flag("--hash", given.inspect.hashes, "List them with the SHA-256 of their values");
  CLI::Option* stats = app.add_flag("--stats", given.inspect.statistics,
                                    "List them with min, max, mean, deviation, zeros, NaN and inf");
  CLI::Option* quick =
      app.add_flag("--quick", given.inspect.quick, "Read metadata only, as is the default for a URL")
          ->excludes(hash)
          ->excludes(stats);
  app.add_flag("--full", *is_full, "Read the weights too, as is the default for a local path")
      ->excludes(quick);
  add_html_flag(app, given);

  line.add_command("Looking", "config", "Show the settings that matter, the true dimensions and the batch",
                   [](const Invocation& invocation) {
                     report(invocation, [&] { return configuration(open_input(invocation)); });
                     return 0;
                   })
      .add_flag("--all", given.all, "Show every stored value that is no tensor");
}

}  // namespace ckpt::cli
