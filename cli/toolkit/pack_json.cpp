#include "json_document.h"
#include "pack_reports.h"

namespace ckpt::cli {
namespace {

Json hashed_file(const HashedFile& file) {
  return {{"name", text(file.name)}, {"bytes", file.bytes}, {"xxh128", file.xxh128}};
}

}  // namespace

void print_json(const PackReport& report, const Invocation&) {
  Json base;
  if (report.base) base = {{"name", text(report.base->name)}, {"files", array(report.base->files, hashed_file)}};
  Document()
      .add("output", text_or_null(report.path.string()))
      .add("dry_run", report.dry_run)
      .add("files", report.files)
      .add("input_bytes", report.input_bytes)
      .add("output_bytes", report.output_bytes)
      .add("estimated", report.is_estimate)
      .add_list("parts", report.parts,
                [](const PackPart& part) {
                  return Json{{"code", part.code}, {"tensors", part.tensors}, {"input_bytes", part.input_bytes}, {"output_bytes", part.output_bytes}};
                })
      .add("base", base)
      .add_list("warnings", report.warnings, sentence_of)
      .add("warning_codes", array(report.warnings, code_of));
}

void print_json(const UnpackReport& report, const Invocation&) {
  Document()
      .add("output", text_or_null(report.path.string()))
      .add("dry_run", report.dry_run)
      .add("input_bytes", report.input_bytes)
      .add("output_bytes", report.output_bytes)
      .add_list("files", report.files, hashed_file)
      .add_list("lost", report.lost, text)
      .add_list("warnings", report.warnings, sentence_of)
      .add("warning_codes", array(report.warnings, code_of));
}

}  // namespace ckpt::cli
