#include "export/export_request.h"

namespace ckpt::gui {
namespace {

SaveReport write(const Checkpoint& input, const ExportRequest& request, Progress& progress) {
  check_destination(input.source, request.output, request.save);
  return save(rewrite(input, request.rewrite, progress), request.output, request.save, progress);
}

}  // namespace

std::string ExportRequest::command() const {
  return command_for(rewrite, input, output) + (save.format.empty() ? "" : " --to " + save.format) +
         (save.overwrite ? " --force" : "");
}

SaveReport ExportRequest::predict(const Checkpoint& opened, Progress& progress) const {
  ExportRequest trial = *this;
  trial.save.dry_run = trial.save.overwrite = true;
  return write(opened, trial, progress);
}

SaveReport ExportRequest::run(Progress& progress) const {
  return write(open_checkpoint(input), *this, progress);
}

}  // namespace ckpt::gui
