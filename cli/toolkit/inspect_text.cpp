#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ckpt/text.h"
#include "ckpt/url.h"
#include "pack_reports.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

class Breakdown {
 public:
  explicit Breakdown(const Inspection& inspection) : inspection_(inspection) {}

  void add(std::string name, std::string remark, std::uint64_t bytes) {
    const double share = share_of(bytes, inspection_.file_bytes);
    table_.add({std::move(name), std::move(remark), size_cell(bytes), fmt::format("{:.1f}%", 100 * share)},
               share);
  }

  void print(std::string_view heading) {
    if (inspection_.other_file_bytes > 0) add("(other files)", "", inspection_.other_file_bytes);
    add("(overhead)", "", inspection_.overhead_bytes - inspection_.other_file_bytes);
    print_heading(heading);
    table_.print();
  }

 private:
  const Inspection& inspection_;
  Table table_{"<<>>"};
};

void print_sections(const Inspection& inspection, bool with_dtypes) {
  Breakdown breakdown(inspection);
  for (const SectionSize& section : inspection.sections) {
    const bool is_uniform = with_dtypes && section.by_dtype.size() == 1;
    breakdown.add(
        section.name,
        fmt::format("{}{}", name_of(section.role), is_uniform ? ", " + section.by_dtype.begin()->first : ""),
        section.bytes);
    if (!with_dtypes || is_uniform) continue;
    for (const auto& [dtype, bytes] : section.by_dtype) breakdown.add("", "  " + dtype, bytes);
  }
  breakdown.print(with_dtypes ? "By section and dtype" : "By section");
}

void print_dtypes(const Inspection& inspection) {
  Breakdown breakdown(inspection);
  for (const auto& [dtype, bytes] : inspection.by_dtype) breakdown.add(dtype, "", bytes);
  breakdown.print("By dtype");
}

void print_modules(const Inspection& inspection) {
  Breakdown breakdown(inspection);
  for (const ModuleSize& module : inspection.modules)
    breakdown.add(module.section, module.name, module.bytes);
  breakdown.print("By module");
}

void print_files(const Inspection& inspection) {
  if (inspection.files.empty()) return;
  std::vector<FileSize> files = inspection.files;
  std::ranges::stable_sort(files, std::greater(), &FileSize::bytes);
  Table table("<<>");
  for (const auto& [name, role, bytes] : files)
    table.add({name, std::string(name_of(role)), size_cell(bytes)}, share_of(bytes, inspection.file_bytes));
  print_heading("Files");
  table.print(20);
}

void print_tensors(const Inspection& inspection, const InspectOptions& options) {
  std::vector<std::string> header = {"path", "dtype", "shape", "size    "};
  if (options.statistics)
    header.insert(header.end(), {"min", "max", "mean", "deviation", "zeros", "NaN", "inf"});
  if (options.hashes) header.emplace_back("sha256");
  Table table(std::string("<<<>") + (options.statistics ? ">>>>>>>" : "") + (options.hashes ? "<<" : "<"),
              header);
  for (const TensorInfo& tensor : inspection.tensors) {
    std::vector<std::string> cells = {tensor.path.empty() ? "(root)" : tensor.path, tensor.dtype,
                                      format_shape(tensor.shape), size_cell(tensor.bytes)};
    if (const auto& stats = tensor.statistics) {
      cells.insert(cells.end(), {number_cell(stats->min), number_cell(stats->max), number_cell(stats->mean),
                                 number_cell(stats->deviation), format_count(stats->zeros),
                                 format_count(stats->nans), format_count(stats->infinities)});
    } else if (options.statistics) {
      cells.insert(cells.end(), 7, "-");
    }
    if (options.hashes) cells.push_back(tensor.sha256.value_or("-"));
    cells.push_back(!tensor.tied_to.empty()   ? "tied to " + tensor.tied_to
                    : !tensor.copy_of.empty() ? "copy of " + tensor.copy_of
                                              : "");
    table.add(std::move(cells));
  }
  print_heading("Tensors");
  table.print();
}

void print_findings(const Inspection& inspection) {
  print_heading("Findings");
  if (inspection.findings.empty()) print_line("  None.");
  std::string last_note;
  for (const Finding& finding : inspection.findings) {
    const std::string_view title =
        finding.code == "dtype" ? "weights wider than their values" : describe_code(finding.code);
    if (finding.bytes > 0 || std::exchange(last_note, finding.code) != finding.code)
      print_line(finding.bytes > 0 ? fmt::format("  {}: {}", format_bytes(finding.bytes), title)
                                   : fmt::format("  Note: {}", title));
    print_paragraph(finding.message, 4);
    if (!finding.command.empty()) print_line("    $ " + finding.command);
  }
}

}  // namespace

void print_text(const Inspected& inspection, const Invocation& invocation) {
  print_line(fmt::format("{}: {} ({} bytes), {}", invocation.inputs.front().string(),
                         format_bytes(inspection.file_bytes), format_count(inspection.file_bytes),
                         format_count(inspection.parameters, "parameter")));
  print_line(fmt::format("format {}, layout {}", inspection.format, inspection.layout));
  const auto by = [&](std::string_view key) { return std::ranges::count(invocation.by, key) > 0; };
  if (by("section")) print_sections(inspection, by("dtype"));
  if (by("dtype") && !by("section")) print_dtypes(inspection);
  print_files(inspection);
  if (by("module")) print_modules(inspection);
  if (lists_tensors(invocation.inspect)) print_tensors(inspection, invocation.inspect);
  print_findings(inspection);
  const std::string unless = is_url(invocation.inputs.front()) ? "without --full" : "under --quick";
  for (const std::string& question : inspection.unconfirmed)
    print_paragraph(fmt::format("Not confirmed {}: {}.", unless, question));
  print_packing(inspection);
}

}  // namespace ckpt::cli
