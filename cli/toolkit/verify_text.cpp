#include <fmt/format.h>

#include "ckpt/text.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {

void print_text(const Verification& verification, const Invocation& invocation) {
  print_line(fmt::format(
      "{}: {} in {} ({} with checksums)", invocation.inputs.front().string(),
      verification.faults.empty() ? "no fault" : format_count(verification.faults.size(), "fault"),
      format_count(verification.tensors, "tensor"), format_count(verification.checksummed)));
  if (!verification.faults.empty()) print_heading("Faults");
  for (const Fault& fault : verification.faults) print_paragraph(fault.code + ": " + fault.message);

  if (verification.imports.empty()) return;
  Table table("<<");
  for (const Import& import : verification.imports)
    table.add({import.name, import.weights_only ? "" : "<- outside the weights-only set"});
  print_heading("Loading its pickle would import");
  table.print();
  print_line();
  print_paragraph(
      "ckpt ran none of these. Unpickling can run any of them, so load the file in Python only if you trust "
      "its source.",
      0);
}

}  // namespace ckpt::cli
