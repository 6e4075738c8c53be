#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "text/table_file.h"

namespace ckpt::train {

/// A name from the header, or a number from 1.
using Column = std::string;

/// Spells out ranges such as `3-6`.
std::vector<Column> parse_columns(const std::vector<std::string>& list);
bool is_numbered(const Column& column);

struct TableLayout {
  TableDialect dialect;
  /// These become input0, input1, ...
  std::vector<Column> texts;
  std::vector<Column> labels;
};

/// The rows of a table below its header, with their cells picked out.
class ExampleTable {
 public:
  /// Where the labels are optional, their columns may be missing or empty.
  ExampleTable(const std::filesystem::path& path, const TableLayout& layout, bool needs_labels);

  const TableFile& file() const { return file_; }
  std::size_t width() const { return width_; }
  bool has_labels() const { return !labels_.empty(); }
  bool has_label_columns() const { return has_label_columns_; }

  std::optional<std::vector<TableRow>> next_rows();
  const std::string& text(const TableRow& row, std::size_t input) const { return row.cells[texts_[input]]; }
  /// Without white space around them. Throws if one is empty.
  std::vector<std::string_view> labels(const TableRow& row) const;

 private:
  TableFile file_;
  std::vector<TableRow> first_rows_;
  std::size_t width_ = 0;
  std::vector<std::size_t> texts_;
  std::vector<std::size_t> labels_;
  /// Label columns that are empty in the first row, and so must be in all.
  std::vector<std::size_t> blanks_;
  bool has_label_columns_ = false;
};

}  // namespace ckpt::train
