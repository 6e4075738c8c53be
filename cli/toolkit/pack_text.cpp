#include <fmt/format.h>

#include "ckpt/text.h"
#include "pack_reports.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

std::string describe_part(const PackPart& part) {
  const std::string tensors = format_count(part.tensors, "tensor");
  if (part.code == "alone") return tensors + ", coded alone";
  if (part.code == "base") return tensors + ", as differences from the base";
  if (part.code == "earlier") return tensors + ", as differences from an earlier checkpoint";
  if (part.code == "repeated")
    return part.tensors == 0 ? "files that are there already" : tensors + ", stored once already";
  return part.code == "other" ? "headers, settings and other files" : "names and checksums, twice";
}

std::string destination_of(bool dry_run, const std::filesystem::path& path) {
  return std::string(dry_run ? "Would write" : "Wrote") + (path.empty() ? "" : " " + path.string() + ":");
}

}  // namespace

void print_packing(const Inspected& inspected) {
  if (const auto& pack = inspected.pack) {
    print_line();
    print_paragraph(
        fmt::format(
            "These are its sizes when unpacked. The pack takes {}, {:.1f}% of the {} that it holds{}.",
            format_bytes(pack->bytes), 100 * share_of(pack->bytes, pack->unpacked_bytes),
            format_bytes(pack->unpacked_bytes), pack->base ? ", and needs its base " + pack->base->name : ""),
        0);
  }
  const std::uint64_t packed = inspected.estimated_packed_bytes.value_or(inspected.file_bytes);
  if (packed >= inspected.file_bytes - inspected.file_bytes / 20) return;
  print_line();
  print_paragraph(fmt::format("By a sample, `ckpt pack` would store all of it exactly in about {} ({:.0f}%).",
                              format_bytes(packed), 100 * share_of(packed, inspected.file_bytes)),
                  0);
}

void print_text(const PackReport& report, const Invocation&) {
  print_line(fmt::format("{} {}{} ({} bytes), {:.1f}% of the input's {}",
                         destination_of(report.dry_run, report.path), report.is_estimate ? "about " : "",
                         format_bytes(report.output_bytes), format_count(report.output_bytes),
                         100 * share_of(report.output_bytes, report.input_bytes),
                         format_bytes(report.input_bytes)));
  print_line();
  Table table("<>><", {"", "input", "packed", ""});
  for (const PackPart& part : report.parts) {
    table.add({part.code, size_cell(part.input_bytes), size_cell(part.output_bytes), describe_part(part)},
              share_of(part.output_bytes, report.output_bytes));
  }
  table.print();
  if (report.base || !report.dry_run) print_line();
  if (!report.dry_run) print_paragraph("It was decoded again, and gives every file's hash.", 0);
  if (!report.base) return;
  print_paragraph("Keep the base: the pack cannot be read without these files of it.", 0);
  for (const HashedFile& file : report.base->files)
    print_line(fmt::format("  {}  {}", file.xxh128, file.name));
}

void print_text(const UnpackReport& report, const Invocation&) {
  print_line(fmt::format("{} {} ({} bytes) in {}{}", destination_of(report.dry_run, report.path),
                         format_bytes(report.output_bytes), format_count(report.output_bytes),
                         format_count(report.files.size(), "file"),
                         report.dry_run ? "" : ", with every hash checked"));
  if (report.dry_run) {
    print_line();
    Table table("<><");
    for (const HashedFile& file : report.files) table.add({file.xxh128, size_cell(file.bytes), file.name});
    table.print();
  }
  if (!report.lost.empty()) print_heading("Lost");
  for (const std::string& name : report.lost) print_line("  " + name);
}

}  // namespace ckpt::cli
