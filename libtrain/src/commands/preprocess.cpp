#include <tbb/task_arena.h>

#include "ckpt/error.h"
#include "commands/command.h"
#include "preprocess/data_bin.h"
#include "preprocess/table_options.h"
#include "report/messages.h"

namespace ckpt::train {
namespace {

struct SideOptions {
  OptionGroup in;
  /// `source` and `src`, or `target` and `tgt`.
  std::string name;
  std::string suffix;

  std::optional<std::string> language =
      in.text(name + "-lang|" + name.front(), "the extension of the " + name + " text's files");
  std::optional<std::string> dictionary = in.text(suffix + "dict", "use this " + name + " dictionary");
  std::int64_t min_count = in.integer("threshold" + suffix, 0, "rarer " + name + " words become <unk>");
  std::int64_t max_size =
      in.integer("nwords" + suffix, -1, "the most symbols in the " + name + " dictionary");

  bool has_limits() const { return min_count > 0 || max_size > 0; }
};

class Preprocess : public Command {
 public:
  explicit Preprocess(Options& options) : in_(options, "", "Text and dictionaries") {
    in_.unsupported({"dataset-impl"}, "mmap", "only the mmap format is written");
    in_.unsupported({"alignfile", "align-suffix"}, {});
    in_.without_effect({"task", "seed", "log-format", "log-interval"}, Arity::one);
    in_.without_effect({"cpu", "fp16", "no-progress-bar"}, Arity::none);
    declare_common_leftovers(options);
  }

  int run() override {
    check_flags();
    const auto subwords = load_subwords_();
    in_.options().report_idle(subwords && !subwords->numbered_pieces().empty(),
                              "on a vocabulary that brings its own ids",
                              {"thresholdsrc", "thresholdtgt", "nwordssrc", "nwordstgt", "padding-factor"});
    DataBinRequest request{
        .folder = folder_,
        .sides = {side(source_)},
        .pair_name = source_.language.value_or("None") + '-' + target_.language.value_or("None"),
        .inputs = inputs(),
        .joins_dictionaries = joins_,
        .dictionaries_only = dictionaries_only_,
        .replaces_dictionaries = force_,
        .subwords = subwords.get()};
    if (!only_source_ && !tables_) request.sides.push_back(side(target_));
    if (joins_ && target_.dictionary && !tables_) request.sides.front().dictionary = target_.dictionary;
    const std::int64_t cores = tbb::this_task_arena::max_concurrency();
    tbb::task_arena(static_cast<int>(std::min(workers_.value_or(cores), cores))).execute([&] {
      tables_ ? write_table_bin(request, *tables_) : write_data_bin(request);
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

  DataBinRequest::Side side(const SideOptions& options) const {
    return {options.language.value_or(""),
            options.dictionary,
            {options.min_count, options.max_size, size_multiple_}};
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
  SubwordLoader load_subwords_ = configure_subwords(in_);
  std::optional<TableRequest> tables_ = configure_tables(in_.under("Tables"));
};

}  // namespace

std::unique_ptr<Command> configure_preprocess(Options& options) {
  return std::make_unique<Preprocess>(options);
}

}  // namespace ckpt::train
