#include "ckpt/surgery.h"
#include "commands.h"
#include "help.h"
#include "pack_reports.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

struct PackFlags {
  std::filesystem::path base;
  std::vector<std::string> only;
  bool skip_damaged = false;
};

int run_pack(const Invocation& invocation, const PackFlags& flags) {
  const PackOptions options{flags.base, invocation.save.overwrite, invocation.save.dry_run};
  const PackReport result = report(invocation, [&] {
    return pack(invocation.inputs.front(), invocation.output, options, job_progress());
  });
  std::ranges::for_each(result.warnings, print_warning);
  return 0;
}

int unpack_tensors(const Invocation& invocation, const PackFlags& flags) {
  const Written written = report(invocation, [&] {
    const Checkpoint input = open_pack(invocation.inputs.front(), flags.base);
    SaveOptions options = invocation.save;
    options.overwrite = options.overwrite || invocation.output.empty();
    options.hash = invocation.json;
    const std::filesystem::path output =
        invocation.output.empty() ? "tensors.safetensors" : invocation.output;
    return Written{
        save(edit(input, {.extract = flags.only}, job_progress()), output, options, job_progress())};
  });
  std::ranges::for_each(written.report.warnings, print_warning);
  return 0;
}

int run_unpack(const Invocation& invocation, const PackFlags& flags) {
  if (!flags.only.empty()) return unpack_tensors(invocation, flags);
  const UnpackOptions options{flags.base, invocation.save.overwrite, invocation.save.dry_run,
                              flags.skip_damaged};
  const UnpackReport result = report(invocation, [&] {
    return unpack(invocation.inputs.front(), invocation.output, options, job_progress());
  });
  std::ranges::for_each(result.warnings, print_warning);
  return 0;
}

CLI::App& add_pack_command(CommandLine& line, const char* name, const char* description, const char* operand,
                           const std::shared_ptr<PackFlags>& flags,
                           int (*act)(const Invocation&, const PackFlags&)) {
  const auto action = [flags, act](const Invocation& invocation) {
    if (invocation.output.empty() && !invocation.save.dry_run) throw Error("say where to write with -o OUT");
    cancel_on_signals();
    return act(invocation, *flags);
  };
  CLI::App& app = line.add_command("Writing", name, description, action, {operand});
  app.option_defaults()->group("Output");
  add_path(app, "-o,--output", line.invocation.output, "OUT", "Where to write");
  app.add_flag("--dry-run", line.invocation.save.dry_run, "Report, and write nothing");
  app.add_flag("--force", line.invocation.save.overwrite, "Replace OUT if it exists");
  app.option_defaults()->group(own_flags);
  return app;
}

}  // namespace

void add_pack_and_unpack(CommandLine& line) {
  const auto flags = std::make_shared<PackFlags>();
  CLI::App& packing = add_pack_command(
      line, "pack", "Store a checkpoint, a folder or a run exactly, in less room", "PATH", flags, run_pack);
  add_path(packing, "--base", flags->base, "PATH", "Store only the difference from this model");

  CLI::App& unpacking =
      add_pack_command(line, "unpack", "Give back what was packed, byte for byte", "PACK", flags, run_unpack);
  add_path(unpacking, "--base", flags->base, "PATH", "Where its base is, if it has moved");
  CLI::Option* only =
      add_list(unpacking, "--only", flags->only, "GLOB", "Write a state dict of only the matching weights");
  unpacking.add_flag("--skip-damaged", flags->skip_damaged, "Write the files that are whole")->excludes(only);
}

}  // namespace ckpt::cli
