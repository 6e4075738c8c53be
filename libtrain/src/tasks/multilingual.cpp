#include "tasks/multilingual.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>
#include <set>

#include "ckpt/error.h"
#include "tasks/languages.h"
#include "tasks/parallel_task.h"

namespace ckpt::train {
namespace {

struct MultilingualOptions {
  OptionGroup in;
  ParallelOptions parallel{in};
  LanguageOptions languages{in};

  OptionGroup binding = in.inheriting(Inheritance::binding);
  std::string encoder_token =
      binding.choice("encoder-langtok", "", {"src", "tgt"}, "the language whose token starts each source");
  bool decoder_token = binding.flag("decoder-langtok", "start each target with its language's token");
  std::string token_style =
      binding.choice("lang-tok-style", "multilingual", {"multilingual", "mbart"}, "__de__ or [de]");

  std::optional<std::string> fixed_dictionary =
      in.text("fixed-dictionary", "one dictionary for all languages");
  std::optional<std::string> source_dictionary = in.text("source-dict", "one dictionary for all sources");
  std::optional<std::string> target_dictionary = in.text("target-dict", "one dictionary for all targets");

  std::string sampling = in.choice("sampling-method", "concat", {"concat", "uniform", "temperature"},
                                   "how an epoch mixes the pairs");
  double temperature =
      in.real("sampling-temperature", 1.5, "1 follows the pairs' sizes; more evens them out", at_least(0.01));
};

/// fairseq's --langtoks can say what --encoder-langtok and --decoder-langtok do, and then wins over them.
void check_stored_token_spec(const MultilingualOptions& options) {
  const StoredSettings& stored = options.in.options().stored();
  const Value spec = Value(stored.values).at("langtoks/main");
  if (spec.is_none() || (spec["0"].text().value_or("") == options.encoder_token &&
                         spec["1"].text().value_or("") == (options.decoder_token ? "tgt" : "")))
    return;
  throw Error(stored.file,
              fmt::format("its setting langtoks = {} disagrees with encoder_langtok and "
                          "decoder_langtok; set those, and langtoks to None, with --model-overrides",
                          repr(spec)));
}

class MultilingualTask : public ParallelTask {
 public:
  MultilingualTask(const MultilingualOptions& options, Folders folders)
      : ParallelTask(options.parallel, std::move(folders)), multilingual_(options) {
    check_stored_token_spec(options);
    // One direction needs no list of pairs, which an old checkpoint may name as a file that is gone.
    if (!options_.source_language || options.in.options().given("lang-pairs"))
      pairs_ = resolve_pairs(options.languages);
    languages_ = resolve_languages(options.languages, pairs_);

    if (options_.source_language.has_value() != options_.target_language.has_value())
      throw Error("give both --source-lang and --target-lang, or neither");
    if (options_.source_language) pairs_ = {{*options_.source_language, *options_.target_language}};
    if (pairs_.empty()) throw Error("name the directions with --lang-pairs, such as de-en,fr-en");
    record_languages();

    source_dictionary_ = shared_dictionary(&LanguagePair::source, "source-dict", options.source_dictionary);
    target_dictionary_ = shared_dictionary(&LanguagePair::target, "target-dict", options.target_dictionary);
  }

  Split load(const SplitRequest& request) const override {
    if (request.purpose == Purpose::generation) require_one_direction();
    const bool is_training = request.purpose == Purpose::training;
    Split split = empty_split(request);
    if (is_training) split.shuffle = Shuffle::gather;
    for (const LanguagePair& pair : pairs_) {
      const std::vector<ParallelSpec> shards =
          is_training && !request.streams ? shards_of(pair, request) : std::vector{spec(pair, request)};
      split.corpora.push_back(
          {pair.name(), std::make_shared<ParallelDataset>(shards[(request.epoch - 1) % shards.size()])});
      const auto size = static_cast<double>(split.corpora.back().dataset->size());
      if (is_training && multilingual_.sampling != "concat")
        split.weights.push_back(size > 0 && shards.size() > 1 ? estimate_size(shards, request) : size);
    }
    flatten(split.weights);
    return split;
  }

  Split wrap_input(const std::vector<Tokens>& sentences, std::int64_t first_id) const override {
    require_one_direction();
    return split_of_sentences(spec(pairs_.front(), {}), sentences, first_id);
  }

 private:
  /// Checkpoints get the lists themselves, so that they need no other file.
  void record_languages() const {
    std::vector<std::string> names;
    names.reserve(pairs_.size());
    for (const LanguagePair& pair : pairs_) names.push_back(pair.name());
    options_.in.record("lang_pairs", make_text_list(names));
    options_.in.record("langs", make_text_list(languages_));
    options_.in.record("lang_dict", {});
  }

  void require_one_direction() const {
    if (pairs_.size() > 1) throw Error("choose one direction with --source-lang and --target-lang");
  }

  std::string token_symbol(const std::string& language) const {
    return multilingual_.token_style == "mbart" ? '[' + language + ']' : "__" + language + "__";
  }

  /// A file that only the checkpoint names may have stayed on the machine that trained it.
  bool is_usable(const std::string& flag, const std::optional<std::string>& path) const {
    return path &&
           (options_.in.options().given(flag) || (!folders_.empty() && std::filesystem::exists(*path)));
  }

  /// The dictionary that all the languages on one side have, with the language tokens added.
  Dictionary shared_dictionary(std::string LanguagePair::* side, const std::string& flag,
                               const std::optional<std::string>& flagged) const {
    std::set<std::string> languages;
    for (const LanguagePair& pair : pairs_) {
      if (!std::ranges::count(languages_, pair.*side))
        throw Error(fmt::format("{} is not among the languages {}; --langs lists them", pair.*side,
                                fmt::join(languages_, ",")));
      languages.insert(pair.*side);
    }
    std::vector<std::filesystem::path> paths;
    if (is_usable("fixed-dictionary", multilingual_.fixed_dictionary)) {
      paths = {*multilingual_.fixed_dictionary};
    } else if (is_usable(flag, flagged)) {
      paths = {*flagged};
    } else if (!folders_.empty()) {
      for (const std::string& language : languages) paths.push_back(dictionary_path(language));
    }

    for (const std::filesystem::path& path : paths)
      if (!exists(path))
        throw Error(path, "there is no such dictionary; --fixed-dictionary names one for all languages");
    Dictionary dictionary = task_dictionary(options_.in.options(), agreed_dictionary(paths),
                                            side == &LanguagePair::source ? Side::source : Side::target);
    for (const std::string& language : languages_) dictionary.add(token_symbol(language));
    if (multilingual_.token_style == "mbart") dictionary.add(mask_symbol);
    return dictionary;
  }

  ParallelSpec spec(const LanguagePair& pair, const SplitRequest& request) const {
    ParallelSpec result = plain_spec(pair, request);
    if (!multilingual_.encoder_token.empty()) {
      const std::string& language = multilingual_.encoder_token == "src" ? pair.source : pair.target;
      result.source_prefix = {*source_dictionary_.find(token_symbol(language))};
    }
    if (multilingual_.decoder_token)
      result.target_prefix = {*target_dictionary_.find(token_symbol(pair.target))};
    return result;
  }

  /// The folders that hold a pair, or else one, which will report that it is missing.
  std::vector<ParallelSpec> shards_of(const LanguagePair& pair, const SplitRequest& request) const {
    std::vector<ParallelSpec> shards;
    for (const std::filesystem::path& folder : folders_) {
      shards.push_back(spec(pair, request));
      shards.back().folders = {folder};
      if (!shards.back().find_files(folder, request.name)) shards.pop_back();
    }
    return shards.empty() ? std::vector{spec(pair, request)} : shards;
  }

  /// As in fairseq, a shard that this run has yet to read counts as the largest that it has read.
  static double estimate_size(const std::vector<ParallelSpec>& shards, const SplitRequest& request) {
    const std::int64_t read = std::min(request.epoch - request.first_epoch + 1, std::ssize(shards));
    std::int64_t total = 0;
    std::int64_t largest = 0;
    for (std::int64_t epoch = request.epoch; epoch > request.epoch - read; --epoch) {
      const std::int64_t size = ParallelDataset(shards[(epoch - 1) % shards.size()]).size();
      total += size;
      largest = std::max(largest, size);
    }
    return static_cast<double>(total + largest * (std::ssize(shards) - read));
  }

  /// Turns the pairs' sizes into their weights.
  void flatten(std::vector<double>& sizes) const {
    const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
    const double exponent = multilingual_.sampling == "uniform" ? 0 : 1 / multilingual_.temperature;
    for (double& size : sizes)
      if (size > 0) size = std::pow(size / total, exponent);
  }

  MultilingualOptions multilingual_;
  std::vector<LanguagePair> pairs_;
  std::vector<std::string> languages_;
};

}  // namespace

TaskFactory configure_multilingual(const OptionGroup& in) {
  const MultilingualOptions options{in};
  in.options().report_idle(options.sampling != "temperature", "without --sampling-method temperature",
                           {"sampling-temperature"});

  in.unsupported({"lang-tok-replacing-bos-eos", "enable-lang-ids"}, false);
  in.unsupported({"langtoks-specs"}, make_list({"main"}));
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"load-alignments", "enable-reservsed-directions-shared-datasets"}, false);
  training_only.unsupported({"langtoks"}, {}, "use --encoder-langtok and --decoder-langtok");
  training_only.unsupported({"extra-data", "extra-lang-pairs", "sampling-weights",
                             "sampling-weights-from-file", "virtual-epoch-size", "virtual-data-size"},
                            {});
  in.record("keep_inference_langtok", false);
  return
      [options](Folders folders) { return std::make_unique<MultilingualTask>(options, std::move(folders)); };
}

}  // namespace ckpt::train
