#include "preprocess/example_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ckpt/text.h"
#include "support/strings.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

constexpr std::int64_t longest_range = 1000;

std::optional<std::size_t> find_column(const TableFile& file, const TableRow& first, const Column& column) {
  if (const auto number = parse_integer(column))
    return *number >= 1 && *number <= std::ssize(first.cells) ? std::optional(*number - 1) : std::nullopt;
  // Case counts only where it tells two columns apart.
  const bool is_exact = std::ranges::count(first.cells, column, trimmed) > 0;
  const auto matches = [&](const std::string& cell) {
    return is_exact ? trimmed(cell) == column : column_key(cell) == column_key(column);
  };
  if (std::ranges::count_if(first.cells, matches) > 1)
    throw file.error_at(first, fmt::format("two columns are named '{}'; give a number", printable(column)));
  const auto found = std::ranges::find_if(first.cells, matches);
  return found == first.cells.end() ? std::nullopt : std::optional(found - first.cells.begin());
}

std::vector<std::size_t> find_columns(const TableFile& file, const TableRow& first,
                                      const std::vector<Column>& columns) {
  std::vector<std::size_t> places;
  for (const Column& column : columns) {
    if (const auto place = find_column(file, first, column)) {
      places.push_back(*place);
      continue;
    }
    std::vector<std::string> cells;
    for (const std::string& cell : first.cells) cells.push_back('\'' + printable(cell.substr(0, 40)) + '\'');
    throw file.error_at(first, fmt::format("there is no column '{}' among its {}: {}{}", printable(column),
                                           cells.size(), list_some(cells, 12),
                                           cells.size() == 1 ? ". --delimiter names another delimiter" : ""));
  }
  return places;
}

}  // namespace

std::vector<Column> parse_columns(const std::vector<std::string>& list) {
  std::vector<Column> columns;
  for (const std::string& item : list) {
    const std::vector<std::string_view> ends = split(trimmed(item), "-");
    const auto first = parse_integer(ends.front());
    const auto last = parse_integer(ends.back());
    if (ends.size() > 2 || !first || !last) {
      columns.emplace_back(trimmed(item));
    } else if (*first < 1 || *last < *first || *last - *first >= longest_range) {
      throw Error(fmt::format("'{}' is no column or range of columns; they count from 1", item));
    } else {
      for (std::int64_t step = 0; step <= *last - *first; ++step)
        columns.push_back(std::to_string(*first + step));
    }
  }
  return columns;
}

bool is_numbered(const Column& column) { return parse_integer(column).has_value(); }

ExampleTable::ExampleTable(const std::filesystem::path& path, const TableLayout& layout, bool needs_labels)
    : file_(path, layout.dialect), first_rows_(file_.next_rows()) {
  if (first_rows_.empty()) throw Error(path, "it has no rows");
  const TableRow first = first_rows_.front();
  width_ = first.cells.size();
  texts_ = find_columns(file_, first, layout.texts);
  has_label_columns_ = needs_labels || std::ranges::any_of(layout.labels, [&](const Column& column) {
                         return find_column(file_, first, column).has_value();
                       });
  if (has_label_columns_) labels_ = find_columns(file_, first, layout.labels);
  if (std::ranges::find_first_of(texts_, labels_) != texts_.end())
    throw Error(path, "the same column is named as text and as label");

  if (file_.has_header()) first_rows_.erase(first_rows_.begin());
  if (first_rows_.empty()) first_rows_ = file_.next_rows();
  if (first_rows_.empty()) throw Error(path, "it has no rows below its header");
  if (!needs_labels && has_labels() && trimmed(first_rows_.front().cells[labels_.front()]).empty())
    blanks_ = std::exchange(labels_, {});
}

std::optional<std::vector<TableRow>> ExampleTable::next_rows() {
  std::vector<TableRow> rows = first_rows_.empty() ? file_.next_rows() : std::exchange(first_rows_, {});
  for (const TableRow& row : rows) {
    if (std::ranges::any_of(blanks_, [&](std::size_t place) { return !trimmed(row.cells[place]).empty(); }))
      throw file_.error_at(row, "it has a label, but the first example has none; label all or none");
  }
  return rows.empty() ? std::nullopt : std::optional(std::move(rows));
}

std::vector<std::string_view> ExampleTable::labels(const TableRow& row) const {
  std::vector<std::string_view> labels;
  for (const std::size_t place : labels_)
    if (labels.emplace_back(trimmed(row.cells[place])).empty()) throw Error("its label is empty");
  return labels;
}

}  // namespace ckpt::train
