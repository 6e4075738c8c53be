#include "commands.h"
#include "converters/models.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

int diff_inputs(Invocation& invocation) {
  invocation.diff.all = invocation.all;
  Checkpoint before = open_input(invocation, 0);
  Checkpoint after = open_input(invocation, 1);
  std::ranges::for_each(align_layouts(before, after), print_warning);
  const Difference difference =
      report(invocation, [&] { return diff(before, after, invocation.diff, job_progress()); });
  return difference.differs() ? 1 : 0;
}

}  // namespace

void add_diff(CommandLine& line) {
  Invocation& given = line.invocation;
  CLI::App& app =
      line.add_command("Looking", "diff", "Explain why two checkpoints differ in size, settings and weights",
                       diff_inputs, {"BEFORE AFTER", 2, 2});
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
}

}  // namespace ckpt::cli
