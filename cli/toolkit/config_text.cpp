#include <fmt/format.h>

#include "ckpt/text.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

void print_dimensions(const std::vector<Dimension>& dimensions) {
  if (dimensions.empty()) return;
  Table table("<><");
  for (const auto& [name, actual, stored, preset] : dimensions) {
    std::string remark = stored && stored != actual ? fmt::format("the settings say {}", *stored) : "";
    if (preset && preset != actual)
      remark += fmt::format("{}the preset has {}", remark.empty() ? "" : "; ", *preset);
    table.add({name, format_count(actual), remark});
  }
  print_heading("Dimensions, from the tensors");
  table.print();
}

}  // namespace

void print_text(const Configuration& configuration, const Invocation& invocation) {
  print_line(fmt::format(
      "{}: layout {}, {}", invocation.inputs.front().string(), configuration.layout,
      configuration.stored_as.empty() ? "no settings" : "settings in " + configuration.stored_as));
  print_dimensions(configuration.dimensions);
  if (configuration.batch) {
    print_heading("Batch");
    for (const std::string& line : configuration.batch->explanation) print_line("  " + line);
  }
  if (!configuration.disagreements.empty()) print_heading("Disagreements");
  for (const std::string& disagreement : configuration.disagreements) print_paragraph(disagreement);

  const std::vector<Setting>& settings = invocation.all ? configuration.all : configuration.settings;
  if (settings.empty()) return;
  Table table("<<");
  for (const auto& [key, value] : settings) table.add({key, repr(value, invocation.all ? 2000 : 100)});
  print_heading(invocation.all ? "Every stored value" : "Settings");
  table.print();
}

}  // namespace ckpt::cli
