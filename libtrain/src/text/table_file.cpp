#include "text/table_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ckpt/text.h"
#include "support/strings.h"
#include "text/json_lines.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

constexpr std::string_view quoting_advice = "; if quotes are plain text in this file, give --no-quoting";

bool is_blank(std::string_view text) { return trimmed(text).empty(); }

}  // namespace

Error TableFile::error_at(const TableRow& row, std::string_view cause) const {
  const std::string line = row.line == row.number ? "" : fmt::format(" (line {})", row.line);
  return {path(), fmt::format("row {}{}: {}", row.number, line, cause)};
}

void TableFile::add_json_row(std::string_view line, std::vector<TableRow>& rows) {
  if (is_blank(line)) return;
  std::vector<std::pair<std::string, std::string>> fields;
  try {
    fields = json_fields(line);
  } catch (const Error& error) {
    throw error_at(row_, error.cause());
  }
  if (first_cells_.empty()) {
    for (const auto& field : fields) first_cells_.push_back(field.first);
    if (fields.empty()) throw error_at(row_, "its object is empty");
    rows.push_back({first_cells_, row_.number, row_.line});
  }
  for (const std::string& key : first_cells_) {
    const auto found = std::ranges::find(fields, key, [](const auto& field) { return field.first; });
    row_.cells.push_back(found == fields.end() ? "" : std::move(found->second));
  }
  rows.push_back(std::move(row_));
}

void TableFile::parse_quoted(std::string_view& line) {
  std::string& cell = row_.cells.back();
  for (std::size_t quote = line.find('"'); quote != line.npos; quote = line.find('"')) {
    cell += line.substr(0, quote);
    line.remove_prefix(quote + 1);
    if (!line.starts_with('"')) {
      in_quotes_ = false;
      return;
    }
    cell += '"';
    line.remove_prefix(1);
  }
  cell.append(std::exchange(line, {})) += '\n';
}

bool TableFile::parse_line(std::string_view line) {
  const char delimiter = head_.delimiter;
  while (true) {
    if (!in_quotes_) {
      row_.cells.emplace_back();
      in_quotes_ = dialect_.has_quoting && line.starts_with('"');
      line.remove_prefix(in_quotes_ ? 1 : 0);
    }
    const bool is_quoted = in_quotes_;
    if (is_quoted) parse_quoted(line);
    if (in_quotes_) return false;

    const std::string_view rest = line.substr(0, line.find(delimiter));
    std::string& cell = row_.cells.back();
    if (!is_quoted) {
      cell = rest;
    } else if (!is_blank(rest)) {
      throw error_at(
          row_, fmt::format("cell {} goes on after its closing quote{}", row_.cells.size(), quoting_advice));
    } else if (delimiter == '\t' && contains(cell, "\t") && contains(cell, "\n")) {
      // Far more likely than such a cell are two stray quotes, with whole rows between them.
      throw error_at(row_, fmt::format("the quotes of cell {} enclose both tabs and line breaks{}",
                                       row_.cells.size(), quoting_advice));
    }
    if (rest.size() == line.size()) return true;
    line.remove_prefix(rest.size() + 1);
  }
}

void TableFile::finish_row(std::vector<TableRow>& rows) {
  TableRow row = std::exchange(row_, {});
  if (std::ranges::all_of(row.cells, is_blank)) return;
  if (dialect_.has_header && std::ranges::equal(row.cells, first_cells_, {}, column_key, column_key)) return;
  if (first_cells_.empty()) first_cells_ = row.cells;
  if (row.cells.size() != first_cells_.size()) {
    throw error_at(row,
                   fmt::format("it has {}, but the first row has {}. Put quotes around text that holds "
                               "the delimiter, {:?}, or name another with --delimiter",
                               format_count(row.cells.size(), "cell"), first_cells_.size(), head_.delimiter));
  }
  skipped_rows_ = row.number - ++kept_rows_;
  rows.push_back(std::move(row));
}

std::vector<TableRow> TableFile::next_rows() {
  std::vector<TableRow> rows;
  while (rows.empty()) {
    const auto block = file_.next_block();
    if (!block && in_quotes_) {
      throw error_at(row_, fmt::format("the quote that opens cell {} is never closed{}", row_.cells.size(),
                                       quoting_advice));
    }
    if (!block) break;
    file_.check_encoding(*block);
    for_each_line(block->text, [&](std::string_view line, bool) {
      ++lines_;
      if (!in_quotes_) {
        row_ = {.number = ++rows_, .line = lines_};
        line = without_byte_order_mark(line);
      }
      if (lines_ <= head_.leading_lines) return;
      if (head_.is_json_lines) return add_json_row(line, rows);
      if (parse_line(line)) finish_row(rows);
    });
  }
  return rows;
}

}  // namespace ckpt::train
