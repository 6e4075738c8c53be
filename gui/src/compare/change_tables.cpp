#include "compare/change_tables.h"

#include "support/text.h"

namespace ckpt::gui {
namespace {

enum class TensorColumn { path, status, dtype, shape, max_abs, rel_l2, cosine };

std::string status_of(const ChangeRow& change) {
  return std::string(name_of(change.status)) + (change.tied ? ", tied" : change.untied ? ", untied" : "");
}

/// `old → new`, or just the one if they agree or a side is missing.
std::string transition(const ChangeRow& change, std::string_view (*describe)(const TensorRow&)) {
  const std::string first(describe(change.before ? *change.before : *change.after));
  const std::string_view second = describe(change.after ? *change.after : *change.before);
  return first == second ? first : (first + " → ").append(second);
}

Table::Cell tensor_cell(const ChangeRow& change, TensorColumn column) {
  using enum TensorColumn;
  if (column == path) return {transition(change, [](const TensorRow& side) { return side.path; })};
  if (column == status) return {status_of(change)};
  if (column == dtype)
    return {transition(change, [](const TensorRow& side) { return std::string_view(side.type->dtype); })};
  if (column == shape)
    return {
        transition(change, [](const TensorRow& side) { return std::string_view(side.type->shape_text); })};
  if (!change.movement) return {};
  const Movement& moved = *change.movement;
  if (column == cosine) return {QString::number(moved.cosine, 'f', 6).toStdString(), moved.cosine};
  const double number = column == max_abs ? moved.max_abs : moved.rel_l2;
  return {number_text(number).toStdString(), number};
}

std::string searchable(const ChangeRow& change) {
  std::string text = status_of(change);
  for (const TensorRow* side : {change.before, change.after}) {
    if (side) text.append(" ").append(side->path).append(" ").append(side->type->dtype);
  }
  return text;
}

std::string setting_text(const SettingChange& change, int column) {
  if (column == 0) return change.key;
  const std::optional<Value>& value = column == 1 ? change.before : change.after;
  return value ? repr(*value, 1000) : "(absent)";
}

std::string file_text(const FileChange& change, int column) {
  if (column == 0) return change.name;
  if (change.status == (column == 1 ? Status::added : Status::removed)) return "(absent)";
  const bool tells_status = column == 2 && change.status != Status::added;
  return tells_status ? "(" + std::string(name_of(change.status)) + ")" : "(a file)";
}

}  // namespace

Table* make_tensor_table() {
  return new Table({{"Tensor"},
                    {"Status", 16},
                    {"Dtype", 19},
                    {"Shape", 21},
                    {"Max change", 13, true},
                    {"Relative L2", 13, true},
                    {"Cosine", 11, true}});
}

Table::Rows tensor_rows(const ComparisonPtr& comparison, bool with_unchanged) {
  const auto change = [comparison, with_unchanged](std::size_t row) -> const ChangeRow& {
    return comparison->tensors[with_unchanged ? row : comparison->changed[row]];
  };
  return {
      with_unchanged ? comparison->tensors.size() : comparison->changed.size(),
      [change](std::size_t row, int column) {
        return tensor_cell(change(row), static_cast<TensorColumn>(column));
      },
      [change](std::size_t row) { return searchable(change(row)); },
      "No tensor differs.",
  };
}

Table* make_setting_table() { return new Table({{"Setting"}, {"Before"}, {"After"}}); }

Table::Rows setting_rows(const ComparisonPtr& comparison) {
  const auto text = [comparison](std::size_t row, int column) {
    const Difference& difference = comparison->difference;
    const std::size_t count = difference.settings.size();
    if (row >= count + difference.state.size())
      return file_text(difference.files[row - count - difference.state.size()], column);
    return setting_text(row < count ? difference.settings[row] : difference.state[row - count], column);
  };
  return {
      comparison->difference.settings.size() + comparison->difference.state.size() +
          comparison->difference.files.size(),
      [text](std::size_t row, int column) { return Table::Cell{text(row, column)}; },
      [text](std::size_t row) { return text(row, 0) + ' ' + text(row, 1) + ' ' + text(row, 2); },
      "No setting differs.",
  };
}

}  // namespace ckpt::gui
