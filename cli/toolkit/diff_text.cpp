#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "ckpt/text.h"
#include "reports.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

void print_size(const Difference& difference, const Invocation& invocation) {
  const auto change = static_cast<std::int64_t>(difference.bytes_after - difference.bytes_before);
  print_line(fmt::format("{} ({}) -> {} ({}): {}", invocation.inputs[0].string(),
                         format_bytes(difference.bytes_before), invocation.inputs[1].string(),
                         format_bytes(difference.bytes_after),
                         change == 0 ? "the same size" : format_signed_bytes(change)));
  if (difference.causes.empty()) return;
  Table table("<>><");
  for (const auto& [code, bytes] : difference.causes) {
    table.add({code, signed_size_cell(bytes),
               fmt::format("{}{} B", bytes < 0 ? "-" : "+", format_count(std::abs(bytes))),
               std::string(describe_code(code))},
              share_of(std::abs(bytes), std::abs(difference.causes.front().bytes)));
  }
  print_heading(change == 0 ? "Sizes that cancel out" : "Why the size differs");
  table.print();
}

void print_settings(std::string_view heading, const std::vector<SettingChange>& changes, std::size_t most) {
  if (changes.empty()) return;
  const auto cell = [](const std::optional<Value>& value) { return value ? repr(*value, 40) : "(absent)"; };
  Table table("<<<");
  // Changed values say more than ones that came or went.
  for (const bool on_both_sides : {true, false}) {
    for (const auto& [key, before, after] : changes) {
      if ((before && after) == on_both_sides) table.add({key, cell(before), "-> " + cell(after)});
    }
  }
  print_heading(heading);
  table.print(most);
}

std::string describe(const TensorChange& change) {
  const auto form = [](const TensorSide& side) { return side.dtype + ' ' + format_shape(side.shape); };
  switch (change.status) {
    case Status::added: return form(*change.after);
    case Status::removed: return form(*change.before);
    case Status::renamed: return "was " + change.before->path;
    case Status::reshaped: return form(*change.before) + " -> " + form(*change.after);
    default: return change.movement ? "by up to " + number_cell(change.movement->max_abs) : "";
  }
}

void print_tensor_counts(const Difference& difference) {
  std::map<Role, std::map<Status, std::uint64_t>> counts;
  std::map<std::string, std::uint64_t> recasts;
  for (const TensorChange& change : difference.tensors) {
    ++counts[change.role][change.status];
    if (change.before && change.after && change.before->dtype != change.after->dtype) {
      ++recasts[change.before->dtype + " -> " + change.after->dtype];
    }
  }
  Table table("<<");
  for (const auto& [role, statuses] : counts) {
    std::string summary;
    for (const auto& [status, count] : statuses)
      summary += fmt::format("{}{} {}", summary.empty() ? "" : ", ", format_count(count), name_of(status));
    table.add({std::string(name_of(role)), summary});
  }
  for (const auto& [recast, count] : recasts)
    table.add({"dtype", fmt::format("{} {}", format_count(count), recast)});
  table.print();
}

void print_tensors(const Difference& difference, bool all) {
  if (difference.tensors.empty()) return;
  print_heading("Tensors");
  print_tensor_counts(difference);
  // Each kind of change has its own short list, so that a mass rename cannot hide one new tensor.
  for (const Status status :
       {Status::added, Status::removed, Status::reshaped, Status::renamed, Status::changed}) {
    Table table("<<<");
    for (const TensorChange& change : difference.tensors) {
      const bool is_shown = all || (change.role == Role::weights && status != Status::changed);
      if (change.status == status && is_shown)
        table.add({fmt::format("{:<9}", name_of(status)), change.path, describe(change)});
    }
    table.print(all ? SIZE_MAX : status == Status::renamed ? 2 : 6);
  }
  Table ties("<<");
  for (const TensorChange& change : difference.tensors) {
    if (change.tied || change.untied) ties.add({change.tied ? "tied     " : "untied   ", change.path});
  }
  ties.print(all ? SIZE_MAX : 6);
}

void print_files(const Difference& difference, bool all) {
  if (difference.files.empty()) return;
  Table table("<<<");
  for (const auto& [name, role, status] : difference.files)
    table.add({std::string(name_of(status)), name, std::string(name_of(role))});
  print_heading("Files");
  table.print(all ? SIZE_MAX : 15);
}

std::string_view verdict_on_equals(const Difference& difference) {
  const auto is_close = [](const TensorChange& change) { return change.status == Status::close; };
  if (difference.options.quick) return "No difference shows in the metadata";
  if (!difference.unconfirmed.empty()) return "No difference shows in what could be compared";
  if (std::ranges::any_of(difference.tensors, is_close)) return "The values are within the tolerance";
  if (!difference.options.only.empty()) return "The chosen tensors are the same";
  return difference.files.empty() ? "The contents are the same" : "Only logs and hidden files differ";
}

void print_modules(const Difference& difference, bool all) {
  if (difference.modules.empty()) return;
  if (std::ranges::all_of(difference.modules, &ModuleChange::frozen)) {
    print_heading("The weights that both have hold the same values");
    return;
  }
  double largest = 0;
  for (const ModuleChange& module : difference.modules) {
    if (std::isfinite(module.movement.rel_l2)) largest = std::max(largest, module.movement.rel_l2);
  }
  Table table("<>>><", {"module", "max abs", "relative L2", "cosine"});
  for (const ModuleChange& module : difference.modules) {
    const auto& [max_abs, rel_l2, cosine] = module.movement;
    if (module.frozen()) {
      table.add({module.name, "frozen"});
    } else if (module.measured == 0 || (max_abs == 0 && module.measured < module.tensors)) {
      table.add({module.name, module.changed > 0 ? "changed" : "unknown", "", "", "not measured"});
    } else {
      table.add({module.name, number_cell(max_abs), number_cell(rel_l2),
                 std::isnan(cosine) ? "nan" : fmt::format("{:.6f}", cosine),
                 module.measured < module.tensors
                     ? fmt::format("{} of {} measured", module.measured, module.tensors)
                     : ""},
                std::isfinite(rel_l2) && largest > 0 ? rel_l2 / largest : 0);
    }
  }
  print_heading("How far the weights moved");
  table.print(all ? SIZE_MAX : 100);
}

}  // namespace

void print_text(const Difference& difference, const Invocation& invocation) {
  print_size(difference, invocation);
  if (difference.differs()) {
    print_settings("Settings", difference.settings, invocation.all ? SIZE_MAX : 25);
    print_files(difference, invocation.all);
    print_settings("Other values", difference.state, invocation.all ? SIZE_MAX : 5);
    print_tensors(difference, invocation.all);
    print_modules(difference, invocation.all);
  } else {
    print_heading(verdict_on_equals(difference));
  }
  for (const std::string& question : difference.unconfirmed)
    print_paragraph((invocation.diff.quick ? "Not confirmed under --quick: " : "Not compared: ") + question +
                    ".");
}

}  // namespace ckpt::cli
