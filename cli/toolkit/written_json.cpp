#include "json_document.h"
#include "quantize_report.h"
#include "reports.h"

namespace ckpt::cli {

void print_json(const Written& written, const Invocation&) {
  const SaveReport& report = written.report;
  Json cast;
  if (const auto& outcome = report.cast) {
    cast = {{"dtype", name_of(outcome->dtype)},
            {"tensors", outcome->tensors},
            {"lossless", outcome->max_error == 0},
            {"max_error", number(outcome->max_error)},
            {"max_error_path", text_or_null(outcome->max_error_path)}};
  }
  Document out;
  out.add("output", text(report.path.string()))
      .add("format", report.format)
      .add("dry_run", report.dry_run)
      .add("input_bytes", report.input_bytes)
      .add("output_bytes", report.output_bytes)
      .add("estimated", report.is_estimate)
      .add("steps", shares(report.steps))
      .add("cast", cast)
      .add_list("notes", report.notes, text)
      .add_list("warnings", report.warnings, sentence_of)
      .add("warning_codes", array(report.warnings, code_of))
      .add_list("outputs", report.files, [](const WrittenFile& file) {
        return Json{{"path", text(file.path.string())}, {"bytes", file.bytes}, {"sha256", file.sha256}};
      });
  if (written.lost) out.add_list("lost", *written.lost, text);
  if (written.quantization) add_quantization(out, *written.quantization);
  if (const auto& fitting = written.fitting) {
    out.add_list("copied", fitting->copied, text)
        .add_list("renamed", fitting->renamed,
                  [](const Fitting::Renamed& name) {
                    return Json{{"from", text(name.from)}, {"to", text(name.to)}};
                  })
        .add_list("resized", fitting->resized, text)
        .add_list("transposed", fitting->transposed, text)
        .add_list("reinitialized", fitting->reinitialized, text)
        .add_list("unused", fitting->unused, text);
  }
}

}  // namespace ckpt::cli
