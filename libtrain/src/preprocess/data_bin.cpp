#include "preprocess/data_bin.h"

#include <deque>
#include <span>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "io/text_file.h"
#include "preprocess/alignments.h"
#include "preprocess/corpus_reader.h"

namespace ckpt::train {
namespace {

using Input = DataBinRequest::Input;

std::string dotted(const std::string& language) { return language.empty() ? "" : '.' + language; }

RawText find_text(const Input& input, const TextSide& side) {
  return {find_text_file(input.prefix + dotted(side.language)), side.codec};
}

std::string tokens_name(const DataBinRequest& request, const Input& input, const TextSide& side) {
  return input.name + (side.language.empty() ? "" : '.' + request.pair_name) + dotted(side.language);
}

std::string alignments_name(const DataBinRequest& request, const Input& input) {
  return fmt::format("{}.align.{}", input.name, request.pair_name);
}

/// As in fairseq, a split may go without.
std::optional<std::filesystem::path> find_alignments(const DataBinRequest& request, const Input& input) {
  const std::filesystem::path path = input.prefix + dotted(request.alignment_suffix.value_or(""));
  return request.alignment_suffix && exists(path) ? std::optional(path) : std::nullopt;
}

const Input& training_text(const DataBinRequest& request) {
  if (request.training()) return *request.training();
  throw Error("a dictionary is built from --trainpref", Hint{"give that, or --srcdict and --tgtdict"});
}

LineSample sample_training_text(const DataBinRequest& request) {
  LineSample sample;
  for (const TextSide& side : request.sides) {
    const std::filesystem::path path = find_text(training_text(request), side).path;
    read_lines(path, [&](std::string_view line, std::int64_t) { sample.add(side.codec.pieces(line)); });
    if (sample.lines().empty()) throw Error(path, "it has no words");
  }
  return sample;
}

/// Those of the training text of `sides` together, if the first side needs them.
WordCounts count_training_words(const DataBinRequest& request, std::span<const TextSide> sides) {
  if (!sides.front().needs_counting()) return {};
  WordCounter counter;
  for (const TextSide& side : sides) count_words(find_text(training_text(request), side), counter);
  WordCounts counts = counter.total();
  if (counts.empty()) throw Error(find_text(training_text(request), sides.front()).path, "it has no words");
  return counts;
}

std::vector<Dictionary> make_dictionaries(const DataBinRequest& request) {
  const bool are_joined = request.joins_dictionaries || request.learning;
  const WordCounts joint = are_joined ? count_training_words(request, request.sides) : WordCounts();
  std::vector<Dictionary> dictionaries;
  dictionaries.reserve(request.sides.size());
  for (const TextSide& side : request.sides)
    dictionaries.push_back(
        side.make_dictionary(are_joined ? joint : count_training_words(request, {&side, 1})));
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

void write_split(const DataBinRequest& request, const Input& input, std::span<const Dictionary> dictionaries,
                 const std::filesystem::path& folder) {
  std::deque<BinarizedText> texts;
  for (const TextSide& side : request.sides)
    texts.emplace_back(find_text(input, side), dictionaries[texts.size()],
                       folder / tokens_name(request, input, side));
  if (texts.size() == 2) align(texts.front(), texts.back());
  for (BinarizedText& text : texts) {
    report(text);
    text.writer.commit();
  }
  const auto alignments = find_alignments(request, input);
  if (!alignments) return;
  const std::int64_t lines = binarize_alignments(*alignments, folder / alignments_name(request, input));
  if (lines != texts.front().writer.size()) {
    throw Error(*alignments,
                fmt::format("it has {}, but {} has {}", format_count(lines, "line"),
                            texts.front().path.string(), format_count(texts.front().writer.size())));
  }
}

}  // namespace

const Input* DataBinRequest::training() const {
  const auto found = std::ranges::find(inputs, "train", &Input::name);
  return found == inputs.end() ? nullptr : &*found;
}

void write_data_bin(DataBinRequest request) {
  DataBinOutput output(request.folder, request.replaces_dictionaries);
  for (const Input& input : request.inputs)
    for (const TextSide& side : request.sides) output.watch_input(find_text(input, side).path);
  if (request.learning) learn_subwords(request.sides, sample_training_text(request), *request.learning);

  std::vector<Dictionary> dictionaries = make_dictionaries(request);
  for (auto dictionary = dictionaries.begin(); const TextSide& side : request.sides) {
    const std::string name = "dict" + dotted(side.language) + ".txt";
    output.add_dictionary(name, *dictionary);
    note("{}: {}", (request.folder / name).string(), format_count(dictionary->size(), "symbol"));
    *dictionary = side.with_mask(std::move(*dictionary));
    ++dictionary;
  }

  if (request.dictionaries_only) request.inputs.clear();
  for (const Input& input : request.inputs) {
    for (const TextSide& side : request.sides) output.add_tokens(tokens_name(request, input, side));
    if (find_alignments(request, input)) {
      output.add_tokens(alignments_name(request, input));
    } else if (request.alignment_suffix) {
      warn("there is no {}.{}, so {} has no alignments", input.prefix, *request.alignment_suffix, input.name);
    }
  }
  output.commit([&](const std::filesystem::path& staging) {
    for (const Input& input : request.inputs) write_split(request, input, dictionaries, staging);
  });
}

}  // namespace ckpt::train
