#include "pack_json.h"

#include "pack_reports.h"

namespace ckpt::cli {
namespace {

Json hashed_file(const HashedFile& file) {
  return {{"name", text(file.name)}, {"bytes", file.bytes}, {"xxh128", file.xxh128}};
}

Json pack_base(const std::optional<PackBase>& base) {
  return base ? Json{{"name", text(base->name)}, {"files", array(base->files, hashed_file)}} : Json();
}

}  // namespace

Json pack_summary(const std::optional<PackSummary>& pack) {
  if (!pack) return {};
  return {{"bytes", pack->bytes}, {"unpacked_bytes", pack->unpacked_bytes}, {"base", pack_base(pack->base)}};
}

void print_json(const PackReport& report, const Invocation&) {
  Document()
      .add("output", text_or_null(report.path.string()))
      .add("dry_run", report.dry_run)
      .add("files", report.files)
      .add("input_bytes", report.input_bytes)
      .add("output_bytes", report.output_bytes)
      .add("estimated", report.is_estimate)
      .add_list("parts", report.parts,
                [](const PackPart& part) {
                  return Json{{"code", part.code},
                              {"tensors", part.tensors},
                              {"input_bytes", part.input_bytes},
                              {"output_bytes", part.output_bytes}};
                })
      .add("base", pack_base(report.base))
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
