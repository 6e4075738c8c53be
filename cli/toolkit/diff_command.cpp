#include "commands.h"
#include "converters/models.h"
#include "html_flag.h"
#include "reports.h"
#include "run_flags.h"
#include "run_reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

int diff_run(const Invocation& invocation, const RunOptions& options) {
  if (invocation.diff.tolerance) throw Error("--atol and --rtol are for two checkpoints, not for a run");
  const std::filesystem::path& folder = invocation.inputs.front();
  if (std::error_code ignored; std::filesystem::is_regular_file(folder, ignored))
    throw Error(folder, "there is nothing to compare it with",
                Hint{"name a second checkpoint, or a run's folder"});
  const Timeline history = report_with_page(invocation, "ckpt diff", [&] {
    return timeline(folder, {options, invocation.diff.quick, invocation.diff.only}, job_progress());
  });
  std::ranges::for_each(history.warnings, print_warning);
  return history.first_jump || history.first_non_finite ? 1 : 0;
}

int diff_inputs(Invocation& invocation, const RunOptions& options) {
  if (invocation.inputs.size() == 1) return diff_run(invocation, options);
  if (!options.metric.empty() || options.maximize || options.order != RunOrder::recorded)
    throw Error("--metric, --maximize, --minimize and --order are for a run, not for two checkpoints");
  invocation.diff.all = invocation.all;
  Checkpoint before = open_input(invocation, 0);
  Checkpoint after = open_input(invocation, 1);
  std::ranges::for_each(align_layouts(before, after, invocation.diff.quick, job_progress()), print_warning);
  const Difference difference = report_with_page(
      invocation, "ckpt diff", [&] { return diff(before, after, invocation.diff, job_progress()); });
  return difference.differs() ? 1 : 0;
}

}  // namespace

void add_diff(CommandLine& line) {
  Invocation& given = line.invocation;
  const auto options = std::make_shared<RunOptions>();
  CLI::App& app = line.add_command(
      "Looking", "diff", "Explain how two checkpoints differ, or how a run changed from save to save",
      [options](Invocation& invocation) { return diff_inputs(invocation, *options); },
      {"BEFORE AFTER | RUN", 1, 2});
  CLI::Option* quick = app.add_flag("--quick", given.diff.quick, "Read metadata only");
  const auto add_tolerance = [&](const char* flag, double Tolerance::* part, const char* help) {
    const auto set = [&given, flag, part](double value) {
      if (!(value >= 0)) throw Error(std::string(flag) + " takes a number that is not negative");
      std::optional<Tolerance>& tolerance = given.diff.tolerance;
      (tolerance ? *tolerance : tolerance.emplace()).*part = value;
    };
    app.add_option_function<double>(flag, set, help)->option_text("X")->excludes(quick);
  };
  add_tolerance("--atol", &Tolerance::absolute, "A value that moved by at most X is no difference");
  add_tolerance("--rtol", &Tolerance::relative, "Nor is one that moved by X times its size more");
  add_list(app, "--only", given.diff.only, "GLOB", "Compare the matching tensors, and nothing else");
  app.add_flag("--all", given.all, "List every change, and measure all tensors, not only the weights");
  add_run_flags(app, *options);
  add_html_flag(app, given);
}

}  // namespace ckpt::cli
