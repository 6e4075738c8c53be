#pragma once

// All text that reaches the terminal passes through here, which keeps a file's names from carrying escapes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt::cli {

void print_line(std::string_view text = "");
/// After a blank line, and in bold on a terminal.
void print_heading(std::string_view text);
/// Wrapped to the terminal's width.
void print_paragraph(std::string_view text, std::size_t indent = 2);
void print_warning(std::string_view text);
void print_error(std::string_view text);
/// A further line of the last error.
void print_error_line(std::string_view text = "");

/// A bar of up to `width` cells, in eighths.
std::string bar(double share, std::size_t width);

/// A size, padded so that the units of a right-aligned column line up.
std::string size_cell(std::uint64_t bytes);
std::string signed_size_cell(std::int64_t bytes);
/// Four significant digits, or `-`.
std::string number_cell(std::optional<double> number);

class Table {
 public:
  /// One `<` or `>` for each column.
  explicit Table(std::string alignment, std::vector<std::string> header = {});

  /// On a terminal, a bar of `share` follows the row.
  void add(std::vector<std::string> cells, double share = 0);
  /// Shows `most_rows`, and then says how many are left.
  void print(std::size_t most_rows = SIZE_MAX) const;

 private:
  struct Row {
    std::vector<std::string> cells;
    double share;
  };

  std::string alignment_;
  std::size_t header_rows_;
  std::vector<Row> rows_;
};

}  // namespace ckpt::cli
