#include "ckpt/surgery.h"
#include "commands.h"
#include "writing.h"

namespace ckpt::cli {
namespace {

Rewrite average_inputs(const Invocation& invocation, std::size_t last) {
  if (last > 0 && invocation.inputs.size() > 1) throw Error("--last takes one folder, not a list of files");
  const auto paths = last > 0 ? last_checkpoints(invocation.inputs.front(), last) : invocation.inputs;
  std::vector<Checkpoint> checkpoints;
  checkpoints.reserve(paths.size());
  for (const auto& path : paths) checkpoints.push_back(open_checkpoint(path, invocation.read));
  return average(checkpoints, job_progress());
}

}  // namespace

void add_average(CommandLine& line) {
  const auto last = std::make_shared<std::size_t>();
  add_writer(line, "average", "Average the weights of several checkpoints",
             [last](const Invocation& invocation, Written&) { return average_inputs(invocation, *last); },
             {.operands = {"FILE...", 1, -1}, .in_place = false})
      .add_option("--last", *last, "Take the last N numbered checkpoints of the folder FILE")
      ->check(CLI::Range(1, 100'000))
      ->option_text("N");
}

}  // namespace ckpt::cli
