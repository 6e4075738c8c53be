#include "preprocess/table_bin.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "ckpt/text.h"
#include "data/token_file.h"
#include "data/token_file_writer.h"
#include "preprocess/labels.h"
#include "preprocess/pipeline.h"
#include "preprocess/sentences.h"
#include "report/messages.h"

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

/// The files of one split, which appear on commit().
struct SplitFiles {
  std::string name;
  std::deque<TokenFileWriter> inputs;
  std::optional<TokenFileWriter> classes;
  std::optional<OutputFile> label_lines;
};

class TableBin {
 public:
  TableBin(const DataBinRequest& request, const TableRequest& tables) : request_(request), tables_(tables) {}

  void write() {
    check_widths();
    const Dictionary words = make_word_dictionary();
    words_ = with_mask(words, request_.subwords);
    classes_ = make_class_dictionary();
    for (const Input& input : request_.inputs) check_labels(input);

    std::vector<std::pair<std::filesystem::path, const Dictionary*>> dictionaries;
    dictionaries.reserve(input_count() + 1);
    for (std::size_t index = 0; index < input_count(); ++index)
      dictionaries.emplace_back(input_folder(index) / "dict.txt", &words);
    if (classes_) dictionaries.emplace_back(label_folder() / "dict.txt", &*classes_);
    for (const auto& [path, dictionary] : dictionaries)
      if (!request_.replaces_dictionaries) protect_dictionary(path, *dictionary);

    std::deque<OutputFile> dictionary_files;
    for (const auto& [path, dictionary] : dictionaries) {
      create_directories(path.parent_path());
      dictionary_files.emplace_back(path, true).write(0, dictionary->text());
    }
    note("{}: {}", dictionaries.front().first.string(), format_count(words.size(), "symbol"));
    std::deque<SplitFiles> splits;
    for (const Input& input : request_.inputs)
      if (!request_.dictionaries_only) binarize(input, splits.emplace_back());
    for (OutputFile& file : dictionary_files) file.commit();
    for (SplitFiles& split : splits) commit(split);
    describe_task();
  }

 private:
  std::size_t input_count() const { return tables_.layout.texts.size(); }
  std::int64_t option_count() const { return std::ssize(tables_.layout.texts) - 1; }
  std::filesystem::path label_folder() const { return request_.folder / "label"; }
  std::filesystem::path input_folder(std::size_t index) const {
    return request_.folder / fmt::format("input{}", index);
  }

  const Input* training() const {
    const auto found = std::ranges::find(request_.inputs, "train", &Input::name);
    return found == request_.inputs.end() ? nullptr : &*found;
  }

  ExampleTable open(const Input& input) const {
    return {find_text_file(input.prefix), tables_.layout, !input.name.starts_with("test")};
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

  Dictionary make_word_dictionary() const {
    const DataBinRequest::Side& side = request_.sides.front();
    if (auto given = given_dictionary(side.dictionary, request_.subwords)) return std::move(*given);
    if (!training()) throw Error("a dictionary is built from --trainpref; give that, or --srcdict");
    ExampleTable table = open(*training());
    WordCounter counter(request_.subwords);
    const auto count = [&](const Rows& rows) {
      for (const TableRow& row : rows)
        for (std::size_t index = 0; index < input_count(); ++index) counter.add(table.text(row, index));
      return true;
    };
    run_pipeline([&] { return table.next_rows(); }, count, [](bool) {});
    const WordCounts counts = counter.total();
    if (counts.empty()) throw Error(table.file().path(), "its text has no words");
    return Dictionary::from_counts(counts, side.limits);
  }

  std::optional<Dictionary> make_class_dictionary() const {
    if (tables_.label_kind != LabelKind::classes) return std::nullopt;
    if (tables_.label_dictionary) return Dictionary::read(*tables_.label_dictionary);
    if (!training()) return std::nullopt;
    ExampleTable table = open(*training());
    if (!table.has_labels()) return std::nullopt;

    WordCounts counts;
    std::string first_name;
    while (const auto rows = table.next_rows()) {
      for_each_label(table, *rows, [&](const auto& labels) {
        check_class_name(labels.front());
        if (counts.empty()) first_name = labels.front();
        ++counts[std::string(labels.front())];
      });
    }
    if (!tables_.layout.dialect.has_header && counts[first_name] == 1) {
      warn("{}: only the first row has the label '{}'; if that row is a header, give --header",
           table.file().path().string(), printable(first_name));
    }
    return Dictionary::from_counts(counts, {});
  }

  void encode_labels(const ExampleTable& table, const Rows& rows, EncodedRows& encoded) const {
    for_each_label(table, rows, [&](const auto& labels) {
      if (tables_.label_kind == LabelKind::regression) {
        encoded.label_lines += regression_line(labels);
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
        encoded.inputs[index].add(table.text(row, index), request_.subwords, words_);
        encoded.empty_texts += trimmed(table.text(row, index)).empty() ? 1 : 0;
      }
    }
    encode_labels(table, rows, encoded);
    return encoded;
  }

  void binarize(const Input& input, SplitFiles& files) const {
    ExampleTable table = open(input);
    files.name = input.name;
    for (std::size_t index = 0; index < input_count(); ++index)
      files.inputs.emplace_back(input_folder(index) / input.name, words_.size());
    if (table.has_labels() && classes_) {
      files.classes.emplace(label_folder() / input.name, classes_->size());
    } else if (table.has_labels()) {
      create_directories(label_folder());
      files.label_lines.emplace(label_folder() / (input.name + ".label"), true);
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

    const std::string path = table.file().path().string();
    note("{}: {}{}, {}", path, format_count(files.inputs.front().size(), "example"),
         table.has_labels() ? "" : " without labels", describe_tokens(tokens, unknown_tokens));
    if (empty_texts > 0) warn("{}: no text in {}", path, format_count(empty_texts, "cell"));
    if (table.file().skipped_rows() > 0)
      warn("{}: left out {}", path, format_count(table.file().skipped_rows(), "blank row"));
  }

  /// Also removes what only an earlier run wrote for this split, or it would be read with the new files.
  void commit(SplitFiles& files) const {
    const auto remove_tokens = [&](const std::filesystem::path& folder) {
      for (const char* extension : {".idx", ".bin"}) remove(folder / (files.name + extension));
    };
    for (TokenFileWriter& writer : files.inputs) writer.commit();
    for (std::size_t index = input_count(); exists(input_folder(index)); ++index)
      remove_tokens(input_folder(index));
    files.classes ? files.classes->commit() : remove_tokens(label_folder());
    if (files.label_lines) return files.label_lines->commit();
    remove(label_folder() / (files.name + ".label"));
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
  Dictionary words_;
  std::optional<Dictionary> classes_;
};

}  // namespace

void write_table_bin(const DataBinRequest& request, const TableRequest& tables) {
  TableBin(request, tables).write();
}

}  // namespace ckpt::train
