#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/error.h"
#include "io/text_file.h"
#include "text/table_head.h"

namespace ckpt::train {

struct TableRow {
  std::vector<std::string> cells;
  /// As a spreadsheet counts: from 1, with the header and blank rows.
  std::int64_t number = 0;
  /// Where it starts. Beyond `number` once a cell has held a line break.
  std::int64_t line = 0;
};

/// Reads CSV (RFC 4180), TSV or JSON Lines, plain or gzipped. A line break in a cell becomes LF. Blank rows
/// and repeats of the header are left out, and all others must have the same number of cells.
class TableFile {
 public:
  TableFile(const std::filesystem::path& path, const TableDialect& dialect)
      : head_(read_table_head(path, dialect)), file_(path), dialect_(dialect) {}

  const std::filesystem::path& path() const { return file_.path(); }
  char delimiter() const { return head_.delimiter; }
  /// The keys of the first object of JSON Lines are its header.
  bool has_header() const { return dialect_.has_header || head_.is_json_lines; }
  /// Some rows, starting with any header. None at the end of the file.
  std::vector<TableRow> next_rows();
  /// Those before the last row so far that were blank, a title, or the header again.
  std::int64_t skipped_rows() const { return skipped_rows_; }
  Error error_at(const TableRow& row, std::string_view cause) const;

 private:
  void add_json_row(std::string_view line, std::vector<TableRow>& rows);
  /// Adds a line to the current row. False if it ends inside quotes, so that the row goes on.
  bool parse_line(std::string_view line);
  /// Takes the rest of a quoted cell off the front of `line`, as far as it is there.
  void parse_quoted(std::string_view& line);
  void finish_row(std::vector<TableRow>& rows);

  TableHead head_;
  TextFile file_;
  TableDialect dialect_;
  TableRow row_;
  bool in_quotes_ = false;
  std::int64_t lines_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t kept_rows_ = 0;
  std::int64_t skipped_rows_ = 0;
  std::vector<std::string> first_cells_;
};

}  // namespace ckpt::train
