#include "ckpt/surgery.h"
#include "commands.h"
#include "run_flags.h"
#include "writing.h"

namespace ckpt::cli {
namespace {

struct AverageFlags {
  std::size_t last = 0;
  std::size_t best = 0;
  std::vector<double> weights;
  RunOptions run;
};

std::vector<std::filesystem::path> paths_to_average(const Invocation& invocation, const AverageFlags& flags) {
  if (flags.last == 0 && flags.best == 0) return invocation.inputs;
  if (invocation.inputs.size() > 1)
    throw Error(std::string(flags.last > 0 ? "--last" : "--best") + " takes one folder, not a list of files");
  const std::filesystem::path& folder = invocation.inputs.front();
  std::vector<std::filesystem::path> saves =
      flags.last > 0 ? last_checkpoints(folder, flags.last)
                     : best_checkpoints(folder, flags.best, flags.run, job_progress());
  if (flags.run.order == RunOrder::recorded) refuse_two_runs(saves, folder, job_progress());
  return saves;
}

Rewrite average_inputs(const Invocation& invocation, const AverageFlags& flags) {
  std::vector<Checkpoint> checkpoints;
  for (const auto& path : paths_to_average(invocation, flags))
    checkpoints.push_back(open_checkpoint(path, invocation.read));
  return with_adapter(average(checkpoints, flags.weights, job_progress()), invocation);
}

}  // namespace

void add_average(CommandLine& line) {
  const auto flags = std::make_shared<AverageFlags>();
  CLI::App& app = add_writer(
      line, "average", "Average the weights of several checkpoints",
      [flags](const Invocation& invocation, Written&) { return average_inputs(invocation, *flags); },
      {.operands = {"FILE...", 1, -1}, .in_place = false});
  const auto add_count = [&](const char* flag, std::size_t& count, const char* help) {
    return app.add_option(flag, count, help)->check(CLI::Range(1, 100'000))->option_text("N");
  };
  CLI::Option* last =
      add_count("--last", flags->last, "Take the last N numbered checkpoints of the folder FILE");
  CLI::Option* best =
      add_count("--best", flags->best, "Take the N best saves of the run in the folder FILE")->excludes(last);
  app.add_option("--weights", flags->weights, "What each input counts for, in their order, such as 3,1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("W,W...");
  for (CLI::Option* option : add_run_flags(app, flags->run)) option->needs(best);
}

}  // namespace ckpt::cli
