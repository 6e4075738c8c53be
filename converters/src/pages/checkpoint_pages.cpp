#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/secret_text.h"
#include "ckpt/text.h"
#include "converters/pages.h"
#include "pages/figures.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::vector<TreemapTile> tiles_of(const Inspection& inspection) {
  std::map<std::string_view, std::vector<TreemapTile>> modules;
  for (const ModuleSize& module : inspection.modules)
    modules[module.section].push_back({module.name.empty() ? module.section : module.name, module.bytes});
  std::vector<TreemapTile> tiles;
  for (const SectionSize& section : inspection.sections) {
    std::vector<TreemapTile> parts = std::move(modules[section.name]);
    for (TreemapTile& part : parts) part.role = section.role;
    if (parts.size() == 1) parts.clear();
    tiles.push_back({section.name, section.bytes, section.role, std::move(parts)});
  }
  tiles.push_back({"other files", inspection.other_file_bytes});
  tiles.push_back({"overhead", inspection.overhead_bytes - inspection.other_file_bytes});
  return tiles;
}

template <typename Item, typename RowOf>
void add_section(Page& page, std::string_view heading, std::string_view alignment, const Page::Row& header,
                 const std::vector<Item>& items, RowOf row_of) {
  std::vector<Page::Row> rows;
  for (const Item& item : items) {
    if (Page::Row row = row_of(item); !row.empty()) rows.push_back(std::move(row));
  }
  if (!rows.empty()) page.add_heading(heading);
  page.add_table(alignment, header, rows);
}

Page::Row setting_row(const SettingChange& change) {
  const auto cell = [&](const std::optional<Value>& value) -> std::string {
    if (!value) return "(absent)";
    // Some credentials show only by their key, or once they are seen whole.
    const std::string whole = value->text() ? std::string(*value->text()) : repr(*value, 10'000);
    return credentials_in(whole, last_part(change.key, "/")).empty() ? repr(*value) : "(blanked)";
  };
  return {change.key, cell(change.before), cell(change.after)};
}

Page::Row tensor_change_row(const TensorChange& change) {
  const auto form = [](const std::optional<TensorSide>& side) {
    return side ? side->dtype + ' ' + format_shape(side->shape) : "";
  };
  const bool is_plain_change = change.status == Status::changed && change.role != Role::weights;
  if ((change.status == Status::same || is_plain_change) && form(change.before) == form(change.after))
    return {};
  return {change.path, std::string(name_of(change.status)), form(change.before), form(change.after),
          change.movement ? number_text(change.movement->rel_l2) : ""};
}

}  // namespace

std::string html_page(const Inspection& inspection, std::string_view title) {
  Page page(title);
  page.add_paragraph(fmt::format("{} ({} bytes), {}. Format {}, layout {}.",
                                 format_bytes(inspection.file_bytes), format_count(inspection.file_bytes),
                                 format_count(inspection.parameters, "parameter"), inspection.format,
                                 inspection.layout));
  for (const std::string& warning : inspection.warnings) page.add_warning(warning);
  page.add(treemap_figure(tiles_of(inspection)));
  add_section(page, "Findings", "><", {"size", "finding"}, inspection.findings, [](const Finding& finding) {
    return Page::Row{finding.bytes > 0 ? format_bytes(finding.bytes) : "", finding.message};
  });
  for (const std::string& question : inspection.unconfirmed)
    page.add_paragraph("Not confirmed: " + question + '.');
  add_section(page, "Sections", "<<>", {"section", "role", "size"}, inspection.sections,
              [](const SectionSize& section) {
                return Page::Row{section.name, std::string(name_of(section.role)),
                                 format_bytes(section.bytes)};
              });
  std::vector<Bar> dtypes;
  dtypes.reserve(inspection.by_dtype.size());
  for (const auto& [dtype, bytes] : inspection.by_dtype)
    dtypes.push_back({dtype, static_cast<double>(bytes), format_bytes(bytes)});
  page.add_heading("Dtypes");
  page.add(bar_figure(dtypes));
  add_section(page, "Files", "<<>", {"file", "role", "size"}, inspection.files, [](const FileSize& file) {
    return Page::Row{file.name, std::string(name_of(file.role)), format_bytes(file.bytes)};
  });
  add_section(page, "Tensors", "<>>><", {"path", "dtype", "shape", "size", ""}, inspection.tensors,
              [](const TensorInfo& tensor) {
                std::vector<std::string> remarks;
                if (!tensor.tied_to.empty()) remarks.push_back("tied to " + tensor.tied_to);
                if (!tensor.copy_of.empty()) remarks.push_back("copy of " + tensor.copy_of);
                if (const auto& values = tensor.statistics)
                  remarks.push_back(fmt::format("from {} to {}, {} NaN, {} inf", number_text(values->min),
                                                number_text(values->max), values->nans, values->infinities));
                if (tensor.sha256) remarks.push_back(*tensor.sha256);
                return Page::Row{tensor.path, tensor.dtype, format_shape(tensor.shape),
                                 format_bytes(tensor.bytes), join(remarks, "; ")};
              });
  return std::move(page).finish();
}

std::string html_page(const Difference& difference, std::string_view title) {
  Page page(title);
  page.add_paragraph(fmt::format(
      "{} → {}: {}. {}", format_bytes(difference.bytes_before), format_bytes(difference.bytes_after),
      format_signed_bytes(growth(difference.bytes_before, difference.bytes_after)),
      difference.differs() ? "They differ." : "No difference shows in what was compared."));
  for (const std::string& question : difference.unconfirmed)
    page.add_warning("Not compared: " + question + '.');
  std::vector<Bar> causes;
  causes.reserve(difference.causes.size());
  for (const auto& [code, bytes] : difference.causes)
    causes.push_back(
        {std::string(describe_code(code)), static_cast<double>(bytes), format_signed_bytes(bytes)});
  if (!causes.empty()) page.add_heading("Why the size differs");
  page.add(bar_figure(causes));

  constexpr std::size_t most_modules = 500;
  std::vector<Bar> movements;
  for (const ModuleChange& module : difference.modules) {
    if (movements.size() == most_modules) break;
    const double moved = module.movement.rel_l2;
    movements.push_back({module.name, moved,
                         module.frozen()        ? "frozen"
                         : module.measured == 0 ? "not measured"
                                                : number_text(moved)});
  }
  if (!movements.empty()) page.add_heading("How far the weights moved, as relative L2");
  page.add(bar_figure(movements));
  if (difference.modules.size() > most_modules)
    page.add_paragraph(fmt::format("And {} more, which --json lists.",
                                   format_count(difference.modules.size() - most_modules)));

  add_section(page, "Settings", "<<<", {"key", "before", "after"}, difference.settings, setting_row);
  add_section(page, "Files", "<<", {"file", "status"}, difference.files, [](const FileChange& change) {
    return Page::Row{change.name, std::string(name_of(change.status))};
  });
  add_section(page, "Tensors", "<>>>>", {"path", "status", "before", "after", "relative L2"},
              difference.tensors, tensor_change_row);
  add_section(page, "Other values", "<<<", {"key", "before", "after"}, difference.state, setting_row);
  return std::move(page).finish();
}

}  // namespace ckpt
