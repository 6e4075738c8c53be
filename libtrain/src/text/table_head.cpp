#include "text/table_head.h"

#include <algorithm>

#include "ckpt/error.h"
#include "io/input_file.h"
#include "io/text_file.h"
#include "support/strings.h"
#include "text/json_lines.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

constexpr std::size_t most_leading_lines = 20;
constexpr std::string_view usual_delimiters = "\t,;";

void refuse_binary_table(const std::filesystem::path& path) {
  const std::string head = open_file(path)->head(8);
  const std::string name = lower_case(path.extension().string());
  if (head.starts_with("PAR1") || head.starts_with("ARROW1") || head.starts_with("\xff\xff\xff\xff")) {
    throw Error(path, head.starts_with("PAR1") ? "it is a Parquet file" : "it is an Arrow file",
                Hint{"export it as CSV or JSON Lines, as with pandas' to_csv"});
  }
  if (head.starts_with("\xd0\xcf\x11\xe0") || (head.starts_with("PK") && is_one_of(name, {".xlsx", ".ods"})))
    throw Error(path, "it is a workbook", Hint{"save the sheet as CSV UTF-8"});
}

std::vector<std::string> first_lines(const std::filesystem::path& path) {
  std::vector<std::string> lines;
  if (const auto block = TextFile(path).next_block()) {
    for_each_line(block->text, [&](std::string_view line, bool) {
      if (lines.size() <= most_leading_lines) lines.emplace_back(line);
    });
  }
  return lines;
}

bool has_names(std::string_view line, char delimiter, const std::vector<std::string>& names) {
  const std::string unquoted = replace_all(line, "\"", "");
  const std::vector<std::string_view> cells = split(unquoted, {&delimiter, 1});
  // Any delimiter makes one cell of a line without it.
  return (cells.size() > 1 || delimiter == ',') && std::ranges::all_of(names, [&](const std::string& name) {
           return std::ranges::count(cells, column_key(name), column_key) > 0;
         });
}

/// Excel's `sep=;`.
std::optional<char> declared_delimiter(std::string_view line) {
  const std::string unquoted = replace_all(line, "\"", "");
  return unquoted.size() == 5 && lower_case(unquoted).starts_with("sep=") ? std::optional(unquoted.back())
                                                                          : std::nullopt;
}

/// A line of text may hold any of them, but a header holds only the delimiter.
char likely_delimiter(std::string_view line, bool is_header) {
  if (!is_header && contains(line, ",")) return ',';
  const auto found = std::ranges::find_first_of(usual_delimiters, line);
  return found == usual_delimiters.end() ? ',' : *found;
}

}  // namespace

std::string column_key(std::string_view name) { return lower_case(trimmed(name)); }

std::string_view without_byte_order_mark(std::string_view line) {
  constexpr std::string_view mark = "\ufeff";
  return line.substr(line.starts_with(mark) ? mark.size() : 0);
}

TableHead read_table_head(const std::filesystem::path& path, const TableDialect& dialect) {
  refuse_binary_table(path);
  const std::vector<std::string> lines = first_lines(path);
  auto first = std::ranges::find_if(lines, [](const std::string& line) { return !trimmed(line).empty(); });
  if (first == lines.end()) return {dialect.delimiter.value_or(',')};
  std::string name = lower_case(path.filename().string());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  if (name.ends_with(".jsonl") || (!dialect.delimiter && is_json_object(*first)))
    return {.is_json_lines = true};
  if (name.ends_with(".json"))
    throw Error(path, "it is JSON, but not one object a line",
                Hint{"`jq -c '.[]'` makes JSON Lines of a list"});

  std::optional<char> delimiter = dialect.delimiter;
  if (const auto declared = declared_delimiter(*first); declared && first + 1 != lines.end()) {
    delimiter = delimiter.value_or(*declared);
    ++first;
  }
  if (!delimiter && name.ends_with(".tsv")) delimiter = '\t';
  for (auto line = first; line != lines.end() && !dialect.names.empty(); ++line)
    for (const char candidate : delimiter ? std::string_view(&*delimiter, 1) : usual_delimiters)
      if (has_names(*line, candidate, dialect.names)) return {candidate, false, line - lines.begin()};
  return {delimiter.value_or(likely_delimiter(*first, dialect.has_header)), false, first - lines.begin()};
}

}  // namespace ckpt::train
