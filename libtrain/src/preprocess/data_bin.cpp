#include "preprocess/data_bin.h"

#include <deque>
#include <span>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/output_file.h"
#include "preprocess/corpus_reader.h"
#include "report/messages.h"

namespace ckpt::train {
namespace {

using Side = DataBinRequest::Side;
using Input = DataBinRequest::Input;

std::string dotted(const std::string& language) { return language.empty() ? "" : '.' + language; }

RawText find_text(const DataBinRequest& request, const Input& input, const Side& side) {
  return {find_text_file(input.prefix + dotted(side.language)), request.subwords};
}

std::filesystem::path dictionary_path(const DataBinRequest& request, const Side& side) {
  return request.folder / ("dict" + dotted(side.language) + ".txt");
}

/// The one dictionary of `sides`: the one given for the first, or else that of their training text.
Dictionary make_dictionary(const DataBinRequest& request, std::span<const Side> sides) {
  if (auto given = given_dictionary(sides.front().dictionary, request.subwords)) return std::move(*given);

  const auto training = std::ranges::find(request.inputs, "train", &Input::name);
  if (training == request.inputs.end())
    throw Error("a dictionary is built from --trainpref; give that, or --srcdict and --tgtdict");
  WordCounter counter(request.subwords);
  for (const Side& side : sides) count_words(find_text(request, *training, side).path, counter);
  const WordCounts counts = counter.total();
  if (counts.empty()) throw Error(find_text(request, *training, sides.front()).path, "it has no words");
  return Dictionary::from_counts(counts, sides.front().limits);
}

std::vector<Dictionary> make_dictionaries(const DataBinRequest& request) {
  if (request.joins_dictionaries) return {request.sides.size(), make_dictionary(request, request.sides)};
  std::vector<Dictionary> dictionaries;
  dictionaries.reserve(request.sides.size());
  for (const Side& side : request.sides) dictionaries.push_back(make_dictionary(request, {&side, 1}));
  return dictionaries;
}

struct BinarizedText {
  BinarizedText(const RawText& text, const Dictionary& dictionary, const std::filesystem::path& prefix)
      : path(text.path), writer(prefix, dictionary.size()), statistics(binarize(text, dictionary, writer)) {}

  std::string describe_lone_cr() const {
    if (!statistics.lone_cr_line) return "";
    return fmt::format("; line {} of {} holds a lone carriage return, which also ends a line",
                       *statistics.lone_cr_line, path.string());
  }

  std::filesystem::path path;
  TokenFileWriter writer;
  TextStatistics statistics;
};

/// Blank lines at the end of a text count only as far as they stand opposite sentences.
void align(BinarizedText& source, BinarizedText& target) {
  const auto [shorter, longer] =
      source.statistics.lines < target.statistics.lines ? std::tie(source, target) : std::tie(target, source);
  const std::int64_t missing = longer.statistics.lines - shorter.statistics.lines;
  const std::string carriage_returns = source.describe_lone_cr() + target.describe_lone_cr();
  if (missing > (carriage_returns.empty() ? shorter.statistics.trailing_blank_lines : 0))
    throw Error(source.path,
                fmt::format("it has {}, but {} has {}{}", format_count(source.statistics.lines, "line"),
                            target.path.string(), format_count(target.statistics.lines), carriage_returns));
  if (missing == 0) return;
  warn("{} ends in {} where {} has text", shorter.path.string(), format_count(missing, "blank line"),
       longer.path.string());
  append_empty_sentences(shorter.writer, missing);
}

void report(const BinarizedText& text) {
  const TextStatistics& counted = text.statistics;
  if (text.writer.size() == 0) throw Error(text.path, "it has no sentences");
  if (counted.lone_cr_line) warn("{}", text.describe_lone_cr().substr(2));
  note("{}: {}, {}", text.path.string(), format_count(text.writer.size(), "sentence"),
       describe_tokens(counted.tokens, counted.unknown_tokens));
}

std::deque<BinarizedText> binarize_inputs(const DataBinRequest& request,
                                          std::span<const Dictionary> dictionaries) {
  std::deque<BinarizedText> texts;
  for (const Input& input : request.inputs) {
    for (std::size_t index = 0; index < request.sides.size(); ++index) {
      const Side& side = request.sides[index];
      const std::string name = input.name + (side.language.empty() ? "" : '.' + request.pair_name);
      texts.emplace_back(find_text(request, input, side), dictionaries[index],
                         request.folder / (name + dotted(side.language)));
    }
    if (request.sides.size() == 2) align(texts[texts.size() - 2], texts.back());
  }
  return texts;
}

}  // namespace

void write_data_bin(const DataBinRequest& request) {
  for (const Input& input : request.inputs)
    for (const Side& side : request.sides) find_text(request, input, side);

  std::vector<Dictionary> dictionaries = make_dictionaries(request);
  create_directories(request.folder);
  std::deque<OutputFile> dictionary_files;
  for (std::size_t index = 0; index < dictionaries.size(); ++index) {
    const std::filesystem::path path = dictionary_path(request, request.sides[index]);
    if (!request.replaces_dictionaries) protect_dictionary(path, dictionaries[index]);
    dictionary_files.emplace_back(path, true).write(0, dictionaries[index].text());
    note("{}: {}", path.string(), format_count(dictionaries[index].size(), "symbol"));
    dictionaries[index] = with_mask(std::move(dictionaries[index]), request.subwords);
  }

  auto texts =
      request.dictionaries_only ? std::deque<BinarizedText>() : binarize_inputs(request, dictionaries);
  for (const BinarizedText& text : texts) report(text);
  for (OutputFile& file : dictionary_files) file.commit();
  for (BinarizedText& text : texts) text.writer.commit();
}

}  // namespace ckpt::train
