#include "commands.h"
#include "html_flag.h"
#include "run_flags.h"
#include "run_reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

void add_du(CommandLine& line) {
  const auto options = std::make_shared<RunOptions>();
  const auto action = [options](const Invocation& invocation) {
    const DiskUsage usage = report_with_page(
        invocation, "ckpt du", [&] { return disk_usage(invocation.inputs, *options, job_progress()); });
    std::ranges::for_each(usage.warnings, print_warning);
    return 0;
  };
  CLI::App& app =
      line.add_command("Looking", "du", "Show the runs in a tree, their best checkpoints, and what could go",
                       action, {"PATH...", 1, -1});
  app.add_flag("--all", line.invocation.all, "List every checkpoint of every run");
  app.add_flag("--estimate", options->estimate_packing,
               "Read samples, and say what packing each run would save");
  add_run_flags(app, *options);
  add_html_flag(app, line.invocation);
}

struct CleanFlags {
  CleanOptions options;
  bool yes = false;
  bool dry_run = false;
};

int clean_run(const Invocation& invocation, const CleanFlags& flags) {
  cancel_on_signals();
  const CleanPlan outcome = report(invocation, [&] {
    CleanPlan plan = plan_clean(invocation.inputs.front(), flags.options, job_progress());
    if (flags.yes && !flags.dry_run) return clean(std::move(plan), job_progress());
    return plan;
  });
  std::ranges::for_each(outcome.warnings, print_warning);
  std::ranges::for_each(outcome.failures, print_error);
  return outcome.failures.empty() ? 0 : 2;
}

void add_clean(CommandLine& line) {
  const auto flags = std::make_shared<CleanFlags>();
  CleanOptions& options = flags->options;
  CLI::App& app = line.add_command(
      "Writing", "clean", "Remove and strip the checkpoints that a run no longer needs",
      [flags](const Invocation& invocation) { return clean_run(invocation, *flags); }, {"RUN", 1, 1});
  const auto add_count = [&]<typename Count>(const char* flag, std::optional<Count>& count,
                                             std::int64_t least, const char* type, const char* help) {
    const auto set = [&count, flag, least](std::int64_t given) {
      if (given < least) throw Error(std::string(flag) + " must be at least " + std::to_string(least));
      count = static_cast<Count>(given);
    };
    app.add_option_function<std::int64_t>(flag, set, help)->option_text(type);
  };
  add_count("--keep-last", options.keep_last, 0, "N", "Keep the N newest saves. The newest always stays");
  add_count("--keep-best", options.keep_best, 0, "N", "Keep the N best saves. The best always stays");
  add_count("--keep-every", options.keep_every, 1, "STEPS",
            "Keep the first save at or after each multiple of STEPS");
  app.add_flag("--strip", options.strip,
               "Drop the optimizer state of the older saves that stay. Alone, it removes none");
  app.add_flag("--yes", flags->yes, "Carry out the plan, which is otherwise only shown");
  app.add_flag("--dry-run", flags->dry_run, "Only show the plan, even with --yes");
  add_run_flags(app, options.run);
}

}  // namespace

std::vector<CLI::Option*> add_run_flags(CLI::App& app, RunOptions& options) {
  CLI::Option* metric =
      app.add_option("--metric", options.metric, "Rank by this logged metric, or by the number at this path")
          ->option_text("NAME");
  CLI::Option* maximize =
      app.add_flag_callback("--maximize", [&] { options.maximize = true; }, "A higher metric is better");
  CLI::Option* minimize = app.add_flag_callback(
                                 "--minimize", [&] { options.maximize = false; }, "A lower metric is better")
                              ->excludes(maximize);
  const auto set_order = [&](const std::string& name) {
    options.order = name == "step" ? RunOrder::step : name == "name" ? RunOrder::name : RunOrder::time;
  };
  CLI::Option* order = one_of(
      {"step", "name", "time"},
      app.add_option_function<std::string>(
          "--order", set_order, "Order saves by their steps, the numbers in their names, or their times"));
  std::vector<CLI::Option*> all = {metric, maximize, minimize, order};
  for (CLI::Option* option : all) option->group("For what a run does not record");
  return all;
}

void add_du_and_clean(CommandLine& line) {
  add_du(line);
  add_clean(line);
}

}  // namespace ckpt::cli
