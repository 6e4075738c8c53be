#include <algorithm>

#include "converters/models.h"
#include "converters/recover.h"
#include "progress_display.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

/// Runs `job` under a progress display, and prints its result once the display is gone.
template <typename Job>
auto report(const Invocation& invocation, Job job) {
  auto result = [&] {
    const ProgressDisplay display;
    return job();
  }();
  if (invocation.json) {
    print_json(result, invocation);
  } else {
    print_text(result, invocation);
  }
  return result;
}

Checkpoint open_input(const Invocation& invocation, std::size_t index = 0) {
  Checkpoint checkpoint = open_checkpoint(invocation.inputs.at(index), invocation.read);
  for (const std::string& warning : checkpoint.source.warnings) print_warning(warning);
  return checkpoint;
}

Rewrite average_inputs(const Invocation& invocation) {
  if (invocation.last && invocation.inputs.size() > 1)
    throw Error("--last takes one folder, not a list of files");
  const auto paths =
      invocation.last ? last_checkpoints(invocation.inputs.front(), *invocation.last) : invocation.inputs;
  std::vector<Checkpoint> checkpoints;
  checkpoints.reserve(paths.size());
  for (const auto& path : paths) checkpoints.push_back(open_checkpoint(path, invocation.read));
  return average(checkpoints, job_progress());
}

Written write(const Invocation& invocation) {
  Written written;
  Rewrite draft;
  if (invocation.command == Command::average) {
    draft = average_inputs(invocation);
  } else if (invocation.command == Command::recover) {
    Recovery recovery = recover_checkpoint(invocation.inputs.front(), job_progress());
    draft = std::move(recovery.rewrite);
    written.lost = std::move(recovery.lost);
  } else {
    const Checkpoint input = open_checkpoint(invocation.inputs.front(), invocation.read);
    if (!invocation.output.empty()) check_destination(input.source, invocation.output, invocation.save);
    draft = invocation.command == Command::edit ? edit(input, invocation.edit, job_progress())
                                                : rewrite(input, invocation.rewrite, job_progress());
  }
  draft.warnings.insert(draft.warnings.begin(), invocation.warnings.begin(), invocation.warnings.end());
  // A dry run needs no -o.
  const auto output = invocation.output.empty() ? small_name_for(draft.checkpoint.source) : invocation.output;
  SaveOptions options = invocation.save;
  options.overwrite = options.overwrite || invocation.output.empty();
  written.report = save(std::move(draft), output, options, job_progress());
  return written;
}

int verify_inputs(const Invocation& invocation) {
  const std::vector<Verified> results = report(invocation, [&] {
    std::vector<Verified> all;
    for (const std::filesystem::path& path : invocation.inputs) {
      try {
        all.push_back({path, verify(path, invocation.verify, job_progress())});
      } catch (const Error& error) {
        if (invocation.inputs.size() == 1) throw;
        all.push_back({path, {}, error});
      }
    }
    return all;
  });
  int status = 0;
  for (const auto& [path, verification, error] : results) {
    std::ranges::for_each(verification.warnings, print_warning);
    if (error) print_error(error->what());
    status = std::max(status, error ? 2 : verification.faults.empty() ? 0 : 1);
  }
  return status;
}

int dispatch(const Invocation& invocation) {
  Progress& progress = job_progress();
  switch (invocation.command) {
    case Command::inspect:
      report(invocation, [&] { return inspect(open_input(invocation), invocation.inspect, progress); });
      return 0;
    case Command::config: report(invocation, [&] { return configuration(open_input(invocation)); }); return 0;
    case Command::diff: {
      Checkpoint before = open_input(invocation, 0);
      Checkpoint after = open_input(invocation, 1);
      std::ranges::for_each(align_layouts(before, after), print_warning);
      return report(invocation, [&] { return diff(before, after, invocation.diff, progress); }).differs() ? 1
                                                                                                          : 0;
    }
    case Command::verify: return verify_inputs(invocation);
    default:
      cancel_on_signals();
      std::ranges::for_each(report(invocation, [&] { return write(invocation); }).report.warnings,
                            print_warning);
      return 0;
  }
}

}  // namespace

int run(const Invocation& invocation) {
  try {
    return dispatch(invocation);
  } catch (const std::bad_alloc&) {
    throw Error(invocation.inputs.front(), "out of memory for its names and settings; nothing was changed");
  }
}

}  // namespace ckpt::cli
