#include <fmt/format.h>

#include "ckpt/text.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

void print_fault(const Fault& fault) {
  constexpr std::size_t most = 20;
  print_paragraph(fault.code + ": " + fault.message);
  for (std::size_t index = 0; index < std::min(fault.tensors.size(), most); ++index)
    print_line("    " + describe(fault.tensors[index]));
  if (fault.tensors.size() > most)
    print_line(fmt::format("    and {} more, which --json lists", fault.tensors.size() - most));
}

void print_verification(const std::filesystem::path& path, const Verification& verification,
                        bool lists_imports) {
  print_line(fmt::format(
      "{}: {} in {} ({} with checksums)", path.string(),
      verification.faults.empty() ? "no fault" : format_count(verification.faults.size(), "fault"),
      format_count(verification.tensors, "tensor"), format_count(verification.checksummed)));
  if (!verification.faults.empty()) print_heading("Faults");
  for (const Fault& fault : verification.faults) print_fault(fault);

  if (!lists_imports || verification.imports.empty()) return;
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

}  // namespace

void print_text(const std::vector<Verified>& results, const Invocation&) {
  for (const auto& [path, verification, error] : results) {
    if (!error) print_verification(path, verification, results.size() == 1);
  }
}

}  // namespace ckpt::cli
