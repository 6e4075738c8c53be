#include "preprocess/table_options.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/error.h"

namespace ckpt::train {
namespace {

struct TableOptions {
  OptionGroup in;
  std::vector<Column> texts = parse_columns(
      in.texts("text-column|text-columns",
               "read CSV, TSV or JSON Lines: the one or two columns of text, by name or by number from 1"));
  std::vector<Column> options =
      parse_columns(in.texts("option-columns", "for multiple choice, the options, such as a,b,c or 3-6"));
  std::vector<Column> labels = parse_columns(
      in.texts("label-column|label-columns", "the class, the right option, or the values to regress on"));
  bool is_regression = in.flag("regression-target", "labels are numbers to predict, not classes");
  std::optional<std::string> label_dictionary = in.text("labeldict", "use this dictionary of classes");
  std::int64_t first_answer = in.integer("first-answer", 0, "the number that names the first option", {0, 1});
  bool has_header = in.flag("header", "the first row is a header; implied by a column's name");
  bool has_no_header = in.flag("no-header", "the first row is an example, though it looks like a header");
  std::optional<std::string> delimiter =
      in.text("delimiter", "one character, or tab (default: by the header or the file's extension)");
  bool has_no_quoting = in.flag("no-quoting", "quotes are plain text, as in GLUE's files");

  void check() const {
    if (texts.size() > (options.empty() ? 2 : 1))
      throw Error("--text-column takes one column or two, and with --option-columns only one: the context");
    if (options.size() == 1) throw Error("--option-columns needs at least two columns");
    if (is_regression && !options.empty())
      throw Error("give --regression-target or --option-columns, not both");
    if (labels.size() > 1 && !is_regression)
      throw Error("only --regression-target takes several label columns");
    if (labels.empty() && (in.options().given("trainpref") || in.options().given("validpref")))
      throw Error("name the labels with --label-column; only --testpref may go without");
  }

  std::optional<char> delimiter_character() const {
    if (!delimiter) return std::nullopt;
    if (*delimiter == "tab" || *delimiter == "\\t") return '\t';
    if (delimiter->size() != 1 || delimiter->find_first_of("\"\r\n") == 0)
      throw Error(
          fmt::format("--delimiter: expected one character such as ';', or tab, not '{}'", *delimiter));
    return delimiter->front();
  }

  LabelKind label_kind() const {
    if (!options.empty()) return LabelKind::answers;
    return is_regression ? LabelKind::regression : LabelKind::classes;
  }
};

}  // namespace

std::optional<TableRequest> configure_tables(const OptionGroup& in) {
  const TableOptions flags{in};
  if (flags.texts.empty()) {
    for (const char* name : {"option-columns", "label-column", "regression-target", "labeldict",
                             "first-answer", "header", "no-header", "delimiter", "no-quoting"}) {
      if (in.options().given(name))
        throw Error(fmt::format("--{} is for tables; give --text-column too", name));
    }
    return std::nullopt;
  }
  flags.check();
  const LabelKind kind = flags.label_kind();
  in.options().report_idle(kind != LabelKind::answers, "without --option-columns", {"first-answer"});
  in.options().report_idle(kind != LabelKind::classes, "without classes", {"labeldict"});

  std::vector<Column> inputs = flags.texts;
  inputs.insert(inputs.end(), flags.options.begin(), flags.options.end());
  const bool has_names =
      !std::ranges::all_of(inputs, is_numbered) || !std::ranges::all_of(flags.labels, is_numbered);
  if (flags.has_no_header && (flags.has_header || has_names))
    throw Error("--no-header goes with numbered columns only, and not with --header");
  TableDialect dialect{flags.delimiter_character(), flags.has_header || has_names, !flags.has_no_quoting};
  std::ranges::remove_copy_if(inputs, std::back_inserter(dialect.names), is_numbered);
  return TableRequest{
      {dialect, inputs, flags.labels}, kind, flags.label_dictionary, flags.first_answer, flags.has_no_header};
}

}  // namespace ckpt::train
