#include <fmt/format.h>

#include "ckpt/text.h"
#include "fit_report.h"
#include "quantize_report.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

std::string describe(const CastOutcome& cast) {
  if (cast.tensors == 0) return fmt::format("No weight was cast to {}.", name_of(cast.dtype));
  const std::string what =
      fmt::format("Cast {} to {}", format_count(cast.tensors, "weight"), name_of(cast.dtype));
  if (cast.max_error == 0) return what + ", losslessly.";
  return fmt::format("{}. The largest error is {}, in {}.", what, number_cell(cast.max_error),
                     cast.max_error_path);
}

}  // namespace

void print_text(const Written& written, const Invocation& invocation) {
  const SaveReport& report = written.report;
  print_line(
      fmt::format("{} {}: {}{} ({} bytes), {:.1f}% of the {}'s {}", report.dry_run ? "Would write" : "Wrote",
                  report.path.string(), report.is_estimate ? "about " : "", format_bytes(report.output_bytes),
                  format_count(report.output_bytes), 100 * share_of(report.output_bytes, report.input_bytes),
                  written.fitting ? "target" : "input", format_bytes(report.input_bytes)));
  Table table("<><");
  for (const auto& [code, saved] : report.steps) {
    table.add({code, signed_size_cell(-saved), std::string(describe_code(code))},
              share_of(std::abs(saved), report.input_bytes));
  }
  if (!report.steps.empty()) print_line();
  table.print();
  if (written.fitting) print_fitting(*written.fitting);
  if (written.quantization) print_quantization(*written.quantization, invocation.all);

  if (report.cast || !report.notes.empty()) print_line();
  if (report.cast) print_paragraph(describe(*report.cast), 0);
  for (const std::string& note : report.notes) print_paragraph(note, 0);
  if (!written.lost || written.lost->empty()) return;
  print_heading("Lost");
  for (const std::string& path : *written.lost) print_line("  " + path);
}

}  // namespace ckpt::cli
