#include "export/export_request.h"

#include "ckpt/text.h"
#include "converters/pack.h"

namespace ckpt::gui {
namespace {

std::string argument(const std::filesystem::path& path) {
  // A name that starts with a dash would be read as a flag.
  return shell_quote(path.string().starts_with('-') ? "./" + path.string() : path.string());
}

std::string flag(const char* name, const std::filesystem::path& value) {
  return value.empty() ? "" : std::string(" ") + name + ' ' + argument(value);
}

std::string task_command(const ExportRequest& request) {
  const std::string files = argument(request.input) + flag("-o", request.output);
  switch (request.task) {
    case Task::shrink: return command_for(request.rewrite, request.input, request.output);
    case Task::convert: return "ckpt convert " + files;
    case Task::pack: return "ckpt pack " + files + flag("--base", request.base);
    case Task::unpack: return "ckpt unpack " + files;
  }
  return {};
}

SaveReport write_pack(const ExportRequest& request, Progress& progress) {
  const PackReport packed = pack(request.input, request.output,
                                 {request.base, request.save.overwrite, request.save.dry_run}, progress);
  SaveReport report{packed.path,         "a pack",          packed.dry_run, packed.input_bytes,
                    packed.output_bytes, packed.is_estimate};
  report.steps = {{"compression", static_cast<std::int64_t>(packed.input_bytes - packed.output_bytes)}};
  report.warnings = packed.warnings;
  if (!packed.dry_run) report.notes.emplace_back("It was decoded again, and gives every file's hash.");
  if (packed.base)
    report.notes.push_back("Keep " + packed.base->name + " unchanged: the pack cannot be read without it.");
  return report;
}

SaveReport write_unpacked(const ExportRequest& request, Progress& progress) {
  const UnpackReport unpacked =
      unpack(request.input, request.output,
             {.overwrite = request.save.overwrite, .dry_run = request.save.dry_run}, progress);
  SaveReport report{unpacked.path, format_count(unpacked.files.size(), "file"), unpacked.dry_run,
                    unpacked.input_bytes, unpacked.output_bytes};
  report.steps = {{"compression", static_cast<std::int64_t>(unpacked.input_bytes - unpacked.output_bytes)}};
  report.warnings = unpacked.warnings;
  return report;
}

SaveReport carry_out(const ExportRequest& request, const Checkpoint* opened, Progress& progress) {
  if (request.task == Task::pack) return write_pack(request, progress);
  if (request.task == Task::unpack) return write_unpacked(request, progress);
  Rewrite draft = opened ? begin_rewrite(*opened) : take_over(open_checkpoint(request.input));
  check_destination(draft.checkpoint.source, request.output, request.save);
  return save(rewrite(std::move(draft), request.rewrite, progress), request.output, request.save, progress);
}

}  // namespace

std::string ExportRequest::command() const {
  return task_command(*this) + flag("--to", save.format) + (save.overwrite ? " --force" : "");
}

SaveReport ExportRequest::predict(const Checkpoint* opened, Progress& progress) const {
  ExportRequest trial = *this;
  trial.save.dry_run = trial.save.overwrite = true;
  return carry_out(trial, opened, progress);
}

SaveReport ExportRequest::run(Progress& progress) const { return carry_out(*this, nullptr, progress); }

}  // namespace ckpt::gui
