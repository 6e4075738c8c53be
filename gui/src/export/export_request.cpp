#include "export/export_request.h"

#include "ckpt/dequantize.h"
#include "ckpt/merge.h"
#include "ckpt/text.h"
#include "ckpt/url.h"
#include "converters/pack.h"
#include "converters/quantize.h"
#include "support/text.h"

namespace ckpt::gui {
namespace {

std::string argument(const std::filesystem::path& path) {
  // A name that starts with a dash would be read as a flag.
  return shell_quote(path.string().starts_with('-') ? "./" + path.string() : path.string());
}

std::string flag(const char* name, const std::filesystem::path& value) {
  return value.empty() ? "" : std::string(" ") + name + ' ' + argument(value);
}

std::string quantize_flags(const QuantizeOptions& options) {
  std::string flags = " --type " + options.type + flag("--imatrix", options.importance_matrix);
  for (const std::string& glob : options.keep) flags += " --keep " + shell_quote(glob);
  return flags;
}

std::string adapter_flags(const ExportRequest& request) {
  if (request.adapter.empty()) return "";
  const std::string scale =
      request.adapter_scale == 1 ? "" : QString::number(request.adapter_scale).toStdString();
  return request.task == Task::merge ? flag("--scale", scale)
                                     : flag("--adapter", request.adapter) + flag("--adapter-scale", scale);
}

std::string task_command(const ExportRequest& request) {
  const std::string files = argument(request.input) + flag("-o", request.output);
  switch (request.task) {
    case Task::shrink: return command_for(request.rewrite, request.input, request.output);
    case Task::convert: return "ckpt convert " + files;
    case Task::merge:
      return "ckpt merge " + argument(request.input) + ' ' + argument(request.adapter) +
             flag("-o", request.output);
    case Task::quantize: return "ckpt quantize " + files + quantize_flags(request.quantize);
    case Task::dequantize:
      return "ckpt cast " + files + " --dequantize --dtype " +
             (request.rewrite.dtype == DType::float16    ? "fp16"
              : request.rewrite.dtype == DType::bfloat16 ? "bf16"
                                                         : "fp32");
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

SaveReport write_quantized(Rewrite draft, const ExportRequest& request, Progress& progress) {
  Quantization quantization = quantize(std::move(draft), request.quantize);
  SaveReport report = save(std::move(quantization.rewrite), request.output, request.save, progress);
  if (const auto measured = quantization.worst_first(); !measured.empty()) {
    const QuantizedTensor& worst = *measured.front();
    report.notes.push_back(
        "The worst tensor is " + worst.name + ", in " + worst.type + ", with a relative error of " +
        QString::number(100 * worst.error->total()->relative(), 'f', 2).toStdString() + "%.");
  }
  return report;
}

/// The input with its adapter merged, and decoded if that is the task.
Rewrite prepare(const ExportRequest& request, const Checkpoint* opened, Progress& progress) {
  Rewrite draft = opened ? begin_rewrite(*opened) : take_over(open_checkpoint(request.input));
  check_destination(draft.checkpoint.source, request.output, request.save);
  // Values stay in float32 until a cast, so that they are rounded once.
  const bool casts = request.rewrite.dtype && !request.rewrite.only_if_smaller;
  const auto dtype = casts ? std::optional(DType::float32) : std::nullopt;
  // Merging dequantizes too.
  if (!request.adapter.empty())
    return merge(std::move(draft), open_checkpoint(request.adapter), {request.adapter_scale, dtype},
                 progress);
  if (request.task == Task::dequantize) return dequantize(std::move(draft), {dtype});
  return draft;
}

SaveReport carry_out(const ExportRequest& request, const Checkpoint* opened, Progress& progress) {
  refuse_url(request.output, "ckpt writes only local files", "save a copy here, and then upload it");
  if (request.task == Task::pack) return write_pack(request, progress);
  if (request.task == Task::unpack) return write_unpacked(request, progress);
  Rewrite draft = prepare(request, opened, progress);
  if (request.task == Task::quantize) return write_quantized(std::move(draft), request, progress);
  if (request.task != Task::merge) draft = rewrite(std::move(draft), request.rewrite, progress);
  return save(std::move(draft), request.output, request.save, progress);
}

}  // namespace

std::string ExportRequest::command() const {
  return task_command(*this) + adapter_flags(*this) + flag("--to", save.format) +
         (save.overwrite ? " --force" : "");
}

SaveReport ExportRequest::predict(const Checkpoint* opened, Progress& progress) const {
  ExportRequest trial = *this;
  trial.save.dry_run = trial.save.overwrite = true;
  return carry_out(trial, opened, progress);
}

SaveReport ExportRequest::run(Progress& progress) const { return carry_out(*this, nullptr, progress); }

}  // namespace ckpt::gui
