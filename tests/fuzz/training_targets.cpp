#include <cmath>

#include "data/dictionary.h"
#include "data/labels.h"
#include "data/token_file.h"
#include "model/literal.h"
#include "options/expression.h"
#include "options/option_group.h"
#include "support/strings.h"
#include "targets.h"
#include "text/table_file.h"
#include "tokenizers/huggingface.h"

namespace ckpt::fuzz {
namespace {

using namespace train;

void token_index(std::string_view input) {
  std::string tokens(4096, '\0');
  for (std::size_t at = 0; at < tokens.size(); at += 8) tokens[at] = static_cast<char>(1 + at % 97);
  put("data.bin", tokens);
  put("data.idx", input);
  constexpr Token vocabulary_size = 90;
  const TokenFile file(scratch_folder() / "data", vocabulary_size);
  attempt([&] { file.lengths(0, file.size()); });
  for (std::int64_t row = 0; row < std::min<std::int64_t>(file.size(), 16); ++row) {
    attempt([&] {
      const Tokens sentence = file.sentence(row);
      expect(std::ssize(sentence) == file.lengths(row, 1).front(), "a sentence has its declared length");
      for (const Token token : sentence)
        expect(token >= 0 && token < vocabulary_size, "a token is in the vocabulary");
    });
  }
}

void dictionary(std::string_view input) {
  const Dictionary symbols = Dictionary::read(put("dict.txt", input));
  Tokens tokens;
  symbols.encode(input, tokens);
  for (const Token token : tokens) expect(token < symbols.size(), "a token is in the vocabulary");
  symbols.describe_size();
}

void table(std::string_view input) {
  const std::filesystem::path path = put("table.csv", input);
  for (const TableDialect& dialect : {TableDialect{.has_header = true}, TableDialect{'\t', false, false}}) {
    attempt([&] {
      TableFile file(path, dialect);
      for (auto rows = file.next_rows(); !rows.empty(); rows = file.next_rows()) {
        for (const TableRow& row : rows)
          expect(row.cells.size() == rows.front().cells.size(), "all rows are equally wide");
      }
    });
  }
}

void number_labels(std::string_view input) {
  constexpr std::int64_t lines = 3;
  const std::string header =
      std::string(mmap_magic) + std::string("\1\0\0\0\0\0\0\0\x08\3\0\0\0\0\0\0\0", 17);
  put("data.idx", header + std::string(12 * lines, '\0'));
  put("data.bin", "");
  const TokenFile sentences(scratch_folder() / "data", 1);
  const std::filesystem::path path = put("train.label", input);
  for (const NumberFormat format :
       {NumberFormat{.values = values_per_line(path)}, NumberFormat{.choices = 4}}) {
    attempt([&] {
      const std::vector<float> labels = open_number_labels(path, format, sentences)->read(0, lines);
      expect(std::ssize(labels) == lines * format.values, "every line has its labels");
      for (const float label : labels)
        expect(format.choices ? label >= 0 && label < 4 : std::isfinite(label), "a label is in range");
    });
  }
}

/// As tokenizer.json, as a SentencePiece model, and as vocab.json and merges.txt with a zero byte between
/// them.
void tokenizer_files(std::string_view input) {
  const std::vector<std::string_view> parts = split(input, std::string_view("\0", 1));
  if (input.starts_with('\n')) {
    put("sentencepiece.bpe.model", input);
  } else {
    put(parts.size() == 1 ? "tokenizer.json" : "vocab.json", parts.front());
    put("merges.txt", parts.back());
  }
  const ModelText text = read_huggingface_text(scratch_folder()).value().text;
  const std::optional<ModelText> stored = stored_text(Dict{{text_key, to_value(text)}});
  expect(stored && stored->source == text.source, "a checkpoint gives a vocabulary back as it was");
  huggingface_tokenizer(text, {.prefix = {"</s>"}});
}

void declare_each_kind(Options& options) {
  const OptionGroup in(options, "model", "Fuzzed");
  attempt([&] { in.flag("flag", ""); });
  attempt([&] { in.boolean("boolean", true, ""); });
  attempt([&] { in.integer("integer|i", 1, "", dimension); });
  attempt([&] { in.real("real", 0.5, "", fraction); });
  attempt([&] { in.text_or("text", "implied", ""); });
  attempt([&] { in.choice("choice", "a", {"a", "b"}, ""); });
  attempt([&] { in.reals("reals", "1", ""); });
  attempt([&] { in.integers("integers", "1", ""); });
  attempt([&] { in.texts("texts", ""); });
  attempt([&] { in.dict("dict", ""); });
}

/// As a checkpoint's stored setting of every kind, and as a command line with an argument to a line.
void option_literals(std::string_view input) {
  static const Options catalogue = [] {
    Options options = Options::catalogue();
    declare_each_kind(options);
    return options;
  }();

  attempt([&] { evaluate(input); });
  Value stored = input;
  attempt([&] { stored = parse_literal(input); });
  StoredSettings settings{"checkpoint.pt", {}, {"model"}};
  for (const Declaration& option : catalogue.declarations())
    settings.values.set(option.names.front(), stored);
  Options inherited;
  inherited.inherit(std::move(settings));
  declare_each_kind(inherited);

  const std::vector<std::string_view> lines = split(input, "\n");
  Options given(CommandLine(std::vector<std::string>(lines.begin(), lines.end()), catalogue.declarations()));
  declare_each_kind(given);
}

}  // namespace

std::vector<Target> training_targets() {
  return {{"idx", token_index},      {"dictionary", dictionary}, {"table", table},
          {"labels", number_labels}, {"bpe", tokenizer_files},   {"options", option_literals}};
}

}  // namespace ckpt::fuzz
