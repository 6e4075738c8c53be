#include "commands.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

int verify_inputs(const Invocation& invocation, const VerifyOptions& options) {
  const std::vector<Verified> results = report(invocation, [&] {
    std::vector<Verified> all;
    for (const std::filesystem::path& path : invocation.inputs) {
      try {
        all.push_back({path, verify(path, options, job_progress())});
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

}  // namespace

void add_verify(CommandLine& line) {
  const auto options = std::make_shared<VerifyOptions>();
  line.add_command("Looking", "verify",
                   "Check for damage, bad values and a wrong config, and list what unpickling would import",
                   [options](const Invocation& invocation) { return verify_inputs(invocation, *options); },
                   {"FILE...", 1, -1})
      .add_flag("--strict", options->strict,
                "Fail too on unread parts, credentials, and pickles that weights_only=True refuses");
}

}  // namespace ckpt::cli
