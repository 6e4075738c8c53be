#include "preprocess/table_bin.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "ckpt/text.h"
#include "data/token_file_writer.h"
#include "host/messages.h"
#include "preprocess/labels.h"
#include "preprocess/pipeline.h"
#include "preprocess/sentences.h"

namespace ckpt::train {
namespace {

using Input = DataBinRequest::Input;
using Rows = std::vector<TableRow>;

/// Some rows, as the files store them.
struct EncodedRows {
  std::vector<Sentences> inputs;
  Sentences classes;
  std::string label_lines;
  std::int64_t empty_texts = 0;
};

struct SplitFiles {
  std::deque<TokenFileWriter> inputs;
  std::optional<TokenFileWriter> classes;
  std::optional<OutputFile> label_lines;

  void commit() {
    for (TokenFileWriter& writer : inputs) writer.commit();
    if (classes) classes->commit();
    if (label_lines) label_lines->commit();
  }
};

class TableBin {
 public:
  TableBin(const DataBinRequest& request, const TableRequest& tables) : request_(request), tables_(tables) {}

  void write() {
    DataBinOutput output(request_.folder, request_.replaces_dictionaries);
    for (const Input& input : request_.inputs) output.watch_input(find_text_file(input.prefix));
    check_widths();
    if (request_.learning) learn_subwords({&side_, 1}, sample_training_text(), *request_.learning);
    const Dictionary words = side_.make_dictionary(side_.needs_counting() ? count_words() : WordCounts());
    words_ = side_.with_mask(words);
    classes_ = make_class_dictionary();
    for (const Input& input : request_.inputs) check_labels(input);

    for (std::size_t index = 0; index < input_count(); ++index)
      output.add_dictionary(input_folder(index) / "dict.txt", words);
    if (classes_) output.add_dictionary(label_folder() / "dict.txt", *classes_);
    note("{}: {}", (request_.folder / input_folder(0) / "dict.txt").string(),
         format_count(words.size(), "symbol"));
    const std::vector<Input> inputs = request_.dictionaries_only ? std::vector<Input>() : request_.inputs;
    for (const Input& input : inputs) announce(input, output);
    output.commit([&](const std::filesystem::path& staging) {
      for (const Input& input : inputs) binarize(input, staging);
    });
    describe_task();
  }

 private:
  std::size_t input_count() const { return tables_.layout.texts.size(); }
  std::int64_t option_count() const { return std::ssize(tables_.layout.texts) - 1; }
  static std::filesystem::path label_folder() { return "label"; }
  static std::filesystem::path input_folder(std::size_t index) { return fmt::format("input{}", index); }

  ExampleTable open(const Input& input) const {
    return {find_text_file(input.prefix), tables_.layout, !input.name.starts_with("test")};
  }

  ExampleTable open_training() const {
    if (request_.training()) return open(*request_.training());
    throw Error("a dictionary is built from --trainpref", Hint{"give that, or --srcdict"});
  }

  /// Calls `visit` with the labels of each row, and blames the row for any error.
  template <typename Visit>
  static void for_each_label(const ExampleTable& table, const Rows& rows, Visit visit) {
    if (!table.has_labels()) return;
    for (const TableRow& row : rows) {
      try {
        visit(table.labels(row));
      } catch (const Error& error) {
        throw table.file().error_at(row, error.what());
      }
    }
  }

  /// A number would name another column in a table that has more or fewer, unless the labels were the last.
  void check_widths() const {
    if (request_.inputs.empty()) return;
    const ExampleTable first = open(request_.inputs.front());
    const TableLayout& layout = tables_.layout;
    const bool has_numbers =
        std::ranges::any_of(layout.texts, is_numbered) || std::ranges::any_of(layout.labels, is_numbered);
    for (const Input& input : request_.inputs) {
      const ExampleTable table = open(input);
      const bool lost_last = !table.has_label_columns() && std::ranges::all_of(layout.labels, is_numbered);
      if (has_numbers && table.width() != first.width() && !lost_last) {
        throw Error(
            table.file().path(),
            fmt::format("it has {}, but {} has {}, so a column's number may not mean the same in both",
                        format_count(table.width(), "column"), first.file().path().string(), first.width()));
      }
    }
  }

  LineSample sample_training_text() const {
    LineSample sample;
    for (ExampleTable table = open_training(); const auto rows = table.next_rows();)
      for (const TableRow& row : *rows)
        for (std::size_t index = 0; index < input_count(); ++index)
          sample.add(side_.codec.pieces(table.text(row, index)));
    return sample;
  }

  WordCounts count_words() const {
    ExampleTable table = open_training();
    WordCounter counter;
    const auto count = [&](const Rows& rows) {
      for (const TableRow& row : rows)
        for (std::size_t index = 0; index < input_count(); ++index)
          counter.add(table.text(row, index), side_.codec);
      return true;
    };
    run_pipeline([&] { return table.next_rows(); }, count, [](bool) {});
    WordCounts counts = counter.total();
    if (counts.empty()) throw Error(table.file().path(), "its text has no words");
    return counts;
  }

  /// A class that only the first row has is the name of the column, if the others have many examples.
  static void suspect_header(const ExampleTable& table, std::string_view name, std::int64_t rows,
                             std::int64_t classes) {
    const Error suspicion(
        table.file().path(),
        fmt::format("only the first row has the label '{}', so it seems to be a header", printable(name)),
        Hint{"give --header, or --no-header if it is an example"});
    if (rows > 3 * classes) throw Error(suspicion);
    warn("{}", suspicion.what());
  }

  std::optional<Dictionary> make_class_dictionary() const {
    if (tables_.label_kind != LabelKind::classes) return std::nullopt;
    if (tables_.label_dictionary) return Dictionary::read(*tables_.label_dictionary);
    if (!request_.training()) return std::nullopt;
    ExampleTable table = open_training();
    if (!table.has_labels()) return std::nullopt;

    WordCounts counts;
    std::optional<TableRow> first;
    std::int64_t rows_like_first = 0;
    std::int64_t all_rows = 0;
    while (const auto rows = table.next_rows()) {
      for_each_label(table, *rows, [&](const auto& labels) {
        check_class_name(labels.front());
        ++counts[std::string(labels.front())];
      });
      if (!first) first = rows->front();
      rows_like_first += std::ranges::count(*rows, first->cells, &TableRow::cells);
      all_rows += std::ssize(*rows);
    }
    if (first && !table.file().has_header() && !tables_.trusts_first_row) {
      const std::string name(table.labels(*first).front());
      if (counts[name] == rows_like_first)
        suspect_header(table, name, all_rows / rows_like_first, std::ssize(counts));
    }
    return Dictionary::from_counts(counts, {});
  }

  void encode_labels(const ExampleTable& table, const Rows& rows, EncodedRows& encoded) const {
    for_each_label(table, rows, [&](const auto& labels) {
      if (tables_.label_kind == LabelKind::regression) {
        // A spreadsheet separates with semicolons where the comma is the decimal mark.
        encoded.label_lines += regression_line(labels, table.file().delimiter() == ';');
      } else if (tables_.label_kind == LabelKind::answers) {
        encoded.label_lines += answer_line(labels.front(), option_count(), tables_.first_answer);
      } else if (classes_) {
        check_class_name(labels.front());
        encoded.classes.tokens.push_back(class_token(labels.front(), *classes_));
        encoded.classes.tokens.push_back(eos_token);
        encoded.classes.lengths.push_back(2);
      } else {
        throw Error("classes are numbered from --trainpref; give that, or training's with --labeldict");
      }
    });
  }

  /// Finds the first faulty row, before the slow work and before any folder is made.
  void check_labels(const Input& input) const {
    for (ExampleTable table = open(input); const auto rows = table.next_rows();) {
      EncodedRows unused;
      encode_labels(table, *rows, unused);
    }
  }

  EncodedRows encode(const ExampleTable& table, const Rows& rows) const {
    EncodedRows encoded{.inputs = std::vector<Sentences>(input_count())};
    for (const TableRow& row : rows) {
      for (std::size_t index = 0; index < input_count(); ++index) {
        encoded.inputs[index].add(table.text(row, index), side_.codec, words_);
        encoded.empty_texts += trimmed(table.text(row, index)).empty() ? 1 : 0;
      }
    }
    encode_labels(table, rows, encoded);
    return encoded;
  }

  /// What only an earlier run wrote for this split is dropped, or it would be read with the new files.
  void announce(const Input& input, DataBinOutput& output) const {
    for (std::size_t index = 0; index < input_count(); ++index)
      output.add_tokens(input_folder(index) / input.name);
    for (std::size_t index = input_count(); exists(request_.folder / input_folder(index)); ++index)
      for (const char* extension : {".idx", ".bin"})
        output.drop(input_folder(index) / (input.name + extension));
    for (const char* extension : {".idx", ".bin", ".label"})
      output.drop(label_folder() / (input.name + extension));
    if (!open(input).has_labels()) return;
    classes_ ? output.add_tokens(label_folder() / input.name)
             : output.add_file(label_folder() / (input.name + ".label"));
  }

  void binarize(const Input& input, const std::filesystem::path& folder) const {
    ExampleTable table = open(input);
    SplitFiles files;
    for (std::size_t index = 0; index < input_count(); ++index)
      files.inputs.emplace_back(folder / input_folder(index) / input.name, words_.size());
    if (table.has_labels() && classes_) {
      files.classes.emplace(folder / label_folder() / input.name, classes_->size());
    } else if (table.has_labels()) {
      files.label_lines.emplace(folder / label_folder() / (input.name + ".label"), true);
    }

    std::int64_t tokens = 0;
    std::int64_t unknown_tokens = 0;
    std::int64_t empty_texts = 0;
    std::uint64_t label_bytes = 0;
    const auto write = [&](const EncodedRows& encoded) {
      for (auto writer = files.inputs.begin(); const Sentences& sentences : encoded.inputs) {
        (writer++)->append(sentences.tokens, sentences.lengths);
        tokens += std::ssize(sentences.tokens);
        unknown_tokens += std::ranges::count(sentences.tokens, unk_token);
      }
      if (files.classes) files.classes->append(encoded.classes.tokens, encoded.classes.lengths);
      if (files.label_lines) files.label_lines->write(label_bytes, encoded.label_lines);
      label_bytes += encoded.label_lines.size();
      empty_texts += encoded.empty_texts;
    };
    run_pipeline([&] { return table.next_rows(); }, [&](const Rows& rows) { return encode(table, rows); },
                 write);
    files.commit();

    const std::string path = table.file().path().string();
    note("{}: {}{}, {}", path, format_count(files.inputs.front().size(), "example"),
         table.has_labels() ? "" : " without labels", describe_tokens(tokens, unknown_tokens));
    if (empty_texts > 0) warn("{}: no text in {}", path, format_count(empty_texts, "cell"));
    if (table.file().skipped_rows() > 0)
      warn("{}: left out {}: blank, above the header, or the header again", path,
           format_count(table.file().skipped_rows(), "row"));
  }

  void describe_task() const {
    if (tables_.label_kind == LabelKind::answers) {
      note("this is data for --task sentence_ranking --num-classes {}", option_count());
    } else if (tables_.label_kind == LabelKind::regression) {
      note("this is data for --task sentence_prediction --regression-target --num-classes {}",
           tables_.layout.labels.size());
    } else if (classes_ && !tables_.label_dictionary) {
      note("this is data for --task sentence_prediction --num-classes {}",
           classes_->size() - special_token_count);
    }
  }

  const DataBinRequest& request_;
  const TableRequest& tables_;
  TextSide side_ = request_.sides.front();
  Dictionary words_;
  std::optional<Dictionary> classes_;
};

}  // namespace

void write_table_bin(const DataBinRequest& request, const TableRequest& tables) {
  TableBin(request, tables).write();
}

}  // namespace ckpt::train
