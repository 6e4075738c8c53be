#include "compare/change_tables.h"

#include "ckpt/text.h"
#include "support/text.h"

namespace ckpt::gui {
namespace {

enum class TensorColumn { path, status, dtype, shape, max_abs, rel_l2, cosine };

bool is_unchanged(const TensorChange& change) {
  return change.status == Status::same && !change.tied && !change.untied &&
         change.before->dtype == change.after->dtype;
}

std::string status_of(const TensorChange& change) {
  return std::string(name_of(change.status)) + (change.tied ? ", tied" : change.untied ? ", untied" : "");
}

/// `old → new`, or just the one if they agree or a side is missing.
std::string transition(const TensorChange& change, std::string (*describe)(const TensorSide&)) {
  const std::string first = describe(change.before ? *change.before : *change.after);
  const std::string second = describe(change.after ? *change.after : *change.before);
  return first == second ? first : first + " → " + second;
}

Table::Cell tensor_cell(const TensorChange& change, TensorColumn column) {
  using enum TensorColumn;
  if (column == path) return {transition(change, [](const TensorSide& side) { return side.path; })};
  if (column == status) return {status_of(change)};
  if (column == dtype) return {transition(change, [](const TensorSide& side) { return side.dtype; })};
  if (column == shape)
    return {transition(change, [](const TensorSide& side) { return format_shape(side.shape); })};
  if (!change.movement) return {};
  const Movement& moved = *change.movement;
  if (column == cosine) return {QString::number(moved.cosine, 'f', 6).toStdString(), moved.cosine};
  const double number = column == max_abs ? moved.max_abs : moved.rel_l2;
  return {number_text(number).toStdString(), number};
}

std::string searchable(const TensorChange& change) {
  std::string text = status_of(change);
  text.reserve(2 * change.path.size() + 48);
  for (const std::optional<TensorSide>* side : {&change.before, &change.after}) {
    if (*side) text.append(" ").append((*side)->path).append(" ").append((*side)->dtype);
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
  auto listed = std::make_shared<std::vector<const TensorChange*>>();
  for (const TensorChange& change : comparison->difference.tensors) {
    if (with_unchanged || !is_unchanged(change)) listed->push_back(&change);
  }
  return {
      listed->size(),
      [comparison, listed](std::size_t row, int column) {
        return tensor_cell(*(*listed)[row], static_cast<TensorColumn>(column));
      },
      [listed](std::size_t row) { return searchable(*(*listed)[row]); },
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
