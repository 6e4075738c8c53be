#include <tbb/task_arena.h>

#include "ckpt/error.h"
#include "commands/command.h"
#include "host/messages.h"
#include "io/input_file.h"
#include "preprocess/data_bin.h"
#include "preprocess/table_options.h"
#include "text/text_options.h"

namespace ckpt::train {
namespace {

struct SideOptions {
  OptionGroup in;
  /// `source` and `src`, or `target` and `tgt`.
  std::string name;
  std::string suffix;

  std::optional<std::string> language =
      in.text(name + "-lang|" + name.front(), "the extension of the " + name + " text's files");
  std::optional<std::string> dictionary =
      in.text(suffix + "dict", "use this " + name + " dictionary, or this checkpoint's");
  std::int64_t min_count = in.integer("threshold" + suffix, 0, "rarer " + name + " words become <unk>");
  std::int64_t max_size =
      in.integer("nwords" + suffix, -1, "the most symbols in the " + name + " dictionary");

  bool has_limits() const { return min_count > 0 || max_size > 0; }
};

/// That of a dictionary's file, or of a checkpoint.
Vocabulary given_vocabulary(const std::filesystem::path& path, Side side) {
  if (!is_regular_file(path) || open_file(path)->head(4) != "PK\3\4") return read_vocabulary(path);
  std::optional<ModelText> text = blaming(path, [&] { return stored_text(read_torch(path).root); });
  if (!text) throw Error(path, "it does not hold its dictionary", Hint{"give the dict.txt of its data"});
  return std::move(side == Side::source ? text->source : text->target);
}

struct LearningOptions {
  OptionGroup in;
  std::optional<std::int64_t> size = in.integer(
      "learn-sentencepiece", "learn so many subwords from --trainpref, for all languages", {8, 1 << 24});
  std::string algorithm =
      in.choice("sentencepiece-type", "unigram", {"unigram", "bpe"}, "how they are learned");
  double coverage = in.real("sentencepiece-coverage", 1,
                            "the share of characters that get a piece; 0.9995 suits Chinese", {0.98, 1});
};

class Preprocess : public Command {
 public:
  explicit Preprocess(Options& options) : in_(options, "", "Text and dictionaries") {
    in_.unsupported({"dataset-impl"}, "mmap", "only the mmap format is written");
    in_.unsupported({"alignfile"}, {});
    in_.without_effect({"task", "seed", "scoring", "log-format", "log-interval"}, Arity::one);
    in_.without_effect({"cpu", "fp16", "no-progress-bar"}, Arity::none);
    declare_common_leftovers(options);
  }

  int run() override {
    check_flags();
    const std::int64_t cores = tbb::this_task_arena::max_concurrency();
    const std::int64_t threads = std::min(workers_.value_or(cores), cores);
    DataBinRequest request{
        .folder = folder_,
        .sides = {side(Side::source)},
        .pair_name = source_.language.value_or("None") + '-' + target_.language.value_or("None"),
        .inputs = inputs(),
        .joins_dictionaries = joins_,
        .dictionaries_only = dictionaries_only_,
        .replaces_dictionaries = force_,
        .alignment_suffix = only_source_ ? std::nullopt : alignment_suffix_};
    if (!only_source_ && !tables_) request.sides.push_back(side(Side::target));
    if (learning_.size)
      request.learning = {*learning_.size, learning_.algorithm, learning_.coverage, threads};
    const bool has_own_ids = request.sides.front().has_own_vocabulary;
    in_.options().report_idle(has_own_ids || learning_.size, "on a vocabulary that brings its own ids",
                              {"thresholdsrc", "thresholdtgt", "nwordssrc", "nwordstgt"});
    in_.options().report_idle(has_own_ids, "on a vocabulary that brings its own ids", {"padding-factor"});
    if (!learning_.size) text_.report_kind_without_files(request.sides.front().tokenizer);

    tbb::task_arena(static_cast<int>(threads)).execute([&] {
      tables_ ? write_table_bin(request, *tables_) : write_data_bin(std::move(request));
    });
    return 0;
  }

 private:
  void check_flags() const {
    if (!in_.options().operands().empty())
      throw Error(fmt::format("unexpected argument '{}'; name the text with --trainpref",
                              in_.options().operands().front()));
    if (inputs().empty() && !dictionaries_only_)
      throw Error("name some text with --trainpref, --validpref or --testpref");
    if (learning_.size && (text_.decides_subwords() || source_.dictionary || target_.dictionary))
      throw Error("--learn-sentencepiece makes the subwords and the dictionary",
                  Hint{"name no others beside it"});
    in_.options().report_idle(!learning_.size, "without --learn-sentencepiece",
                              {"sentencepiece-type", "sentencepiece-coverage"});
    in_.options().report_idle(only_source_ || tables_, "without a target", {"align-suffix"});
    if (source_.has_limits() && (source_.dictionary || (joins_ && target_.dictionary)))
      note("--thresholdsrc and --nwordssrc have no effect on a dictionary that is given");
    if (tables_) {
      return in_.options().report_idle(
          true, "on tables", {"source-lang", "target-lang", "tgtdict", "thresholdtgt", "nwordstgt"});
    }

    if (!only_source_ && (!source_.language || !target_.language || source_.language == target_.language))
      throw Error(
          "give two different languages with --source-lang and --target-lang, or --only-source; for a table, "
          "--text-column");
    if (joins_ && source_.dictionary && target_.dictionary)
      throw Error("with --joined-dictionary, give --srcdict or --tgtdict, not both");
    const bool follows_source =
        joins_ && source_.min_count == target_.min_count && source_.max_size == target_.max_size;
    if (target_.has_limits() && !follows_source && (target_.dictionary || joins_ || only_source_))
      note(
          "--thresholdtgt and --nwordstgt have no effect, since no dictionary is built from the target "
          "alone");
  }

  std::optional<std::string> dictionary_file(const SideOptions& options) const {
    if (!joins_ || tables_) return options.dictionary;
    return target_.dictionary ? target_.dictionary : source_.dictionary;
  }

  /// A dictionary that is given brings its tokenizer along, as far as the flags name no other.
  TextSide side(Side which) const {
    const SideOptions& options = which == Side::source ? source_ : target_;
    const SideOptions& limits = joins_ ? source_ : options;
    const std::optional<std::string> file = dictionary_file(options);
    TextOptions::Named named = text_.named(which);
    TextSide side{.language = options.language.value_or(""),
                  .vocabulary = file ? given_vocabulary(*file, joins_ ? Side::source : which)
                                     : std::move(named.vocabulary),
                  .limits = {limits.min_count, limits.max_size, size_multiple_}};
    const TokenizerSpec travelled = file ? side.vocabulary->tokenizer : TokenizerSpec();
    side.tokenizer = text_.choose(travelled, named.tokenizer, side.language);
    side.codec = {side.tokenizer,
                  text_.decides_subwords() ? TextCodec::Choice::flags : TextCodec::Choice::travelled};
    side.has_own_vocabulary = !file && side.vocabulary;
    if (file && side.tokenizer.files != travelled.files)
      blaming(*file, [&] { check_pieces(Dictionary(*side.vocabulary), side.codec.tokenizer()); });
    // The <mask> that the file leaves out is still a word of the text.
    if (file && side.tokenizer.subwords != Subwords::none && side.codec.tokenizer().knows(mask_symbol) &&
        std::ranges::count(side.vocabulary->symbols, mask_symbol) == 0) {
      side.vocabulary->append(mask_symbol);
      side.has_own_vocabulary = true;
    }
    if (!travelled.empty() && side.tokenizer == travelled)
      note("{} brings its tokenizer: {}", *file, describe(travelled));
    return side;
  }

  std::vector<DataBinRequest::Input> inputs() const {
    std::vector<DataBinRequest::Input> result;
    if (training_) result.push_back({"train", *training_});
    for (const auto& [name, prefixes] : {std::pair("valid", validation_), std::pair("test", test_)})
      for (std::size_t index = 0; index < prefixes.size(); ++index)
        result.push_back({name + (index > 0 ? std::to_string(index) : ""), prefixes[index]});
    return result;
  }

  OptionGroup in_;
  std::optional<std::string> training_ =
      in_.text("trainpref", "training text: PREFIX.LANG or PREFIX.LANG.gz, or a table");
  std::vector<std::string> validation_ =
      in_.texts("validpref", "validation text; several become valid, valid1, ...");
  std::vector<std::string> test_ = in_.texts("testpref", "test text; several become test, test1, ...");
  std::string folder_ = in_.text("destdir", "data-bin", "the folder to write");
  SideOptions source_{in_, "source", "src"};
  SideOptions target_{in_, "target", "tgt"};
  bool joins_ = in_.flag("joined-dictionary", "one dictionary for both sides, with the source's limits");
  bool only_source_ = in_.flag("only-source", "there is no target text");
  std::int64_t size_multiple_ =
      in_.integer("padding-factor", 8, "pad dictionaries to a multiple of this", {1, 1 << 20});
  bool dictionaries_only_ = in_.flag("dict-only", "write no data");
  bool force_ = in_.flag("force", "replace a different dictionary in --destdir");
  std::optional<std::int64_t> workers_ =
      in_.integer("workers", "the most threads (default: all cores)", at_least(1));
  std::optional<std::string> alignment_suffix_ =
      in_.text("align-suffix", "also store the word alignments in PREFIX.SUFFIX");
  TextOptions text_{in_.under("Tokenizing")};
  LearningOptions learning_{in_.under("Tokenizing")};
  std::optional<TableRequest> tables_ = configure_tables(in_.under("Tables"));
};

}  // namespace

std::unique_ptr<Command> configure_preprocess(Options& options) {
  return std::make_unique<Preprocess>(options);
}

}  // namespace ckpt::train
