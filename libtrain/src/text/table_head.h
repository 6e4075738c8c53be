#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ckpt::train {

struct TableDialect {
  /// If absent, the top of the file tells, or else its extension.
  std::optional<char> delimiter;
  bool has_header = false;
  /// False if a quote is a character like any other.
  bool has_quoting = true;
  /// Columns that the header must have. They tell it from a title above it, and show its delimiter.
  std::vector<std::string> names;
};

/// What the first lines of a table say about it.
struct TableHead {
  char delimiter = ',';
  bool is_json_lines = false;
  /// Those above the first row: a title, or Excel's `sep=;`.
  std::int64_t leading_lines = 0;
};

/// Throws if the file is a workbook or another table that is not text.
TableHead read_table_head(const std::filesystem::path& path, const TableDialect& dialect);

/// As a header's cell is compared with a column's name: without case, and white space around it.
std::string column_key(std::string_view name);

/// Without the byte-order mark that a second file leaves when it is joined to a first.
std::string_view without_byte_order_mark(std::string_view line);

}  // namespace ckpt::train
