#include "tasks/round_robin.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "ckpt/error.h"
#include "data/round_robin.h"
#include "tasks/languages.h"
#include "tasks/parallel_task.h"

namespace ckpt::train {
namespace {

struct RoundRobinOptions {
  OptionGroup in;
  ParallelOptions parallel{in};
  LanguageOptions languages{.in = in, .languages = {}, .language_file = std::nullopt};
  OptionGroup binding = in.inheriting(Inheritance::binding);
  std::string encoder_token = binding.choice("encoder-langtok", "", {"src", "tgt"},
                                             "the language whose token ends each source, in place of </s>");
  bool decoder_token = binding.flag("decoder-langtok", "start decoding from the target language's token");
};

class RoundRobinTask : public ParallelTask {
 public:
  RoundRobinTask(const RoundRobinOptions& options, Folders folders)
      : ParallelTask(options.parallel, std::move(folders)),
        encoder_token_(options.encoder_token),
        decoder_token_(options.decoder_token),
        pairs_(resolve_pairs(options.languages)) {
    if (pairs_.empty()) throw Error("name the directions with --lang-pairs, such as de-en,fr-en");
    std::vector<std::string> names;
    std::set<std::string> languages;
    for (const LanguagePair& pair : pairs_) {
      names.push_back(pair.name());
      languages.insert({pair.source, pair.target});
    }
    options_.in.record("lang_pairs", make_text_list(names));
    keep_chosen_direction(names);

    for (const LanguagePair& pair : pairs_) {
      add_dictionary(pair.source, Side::source, languages);
      add_dictionary(pair.target, Side::target, languages);
    }
    source_dictionary_ = dictionaries_.at(pairs_.front().source);
    target_dictionary_ = dictionaries_.at(pairs_.front().target);
  }

  std::vector<Direction> directions() const override {
    std::vector<Direction> all;
    all.reserve(pairs_.size());
    for (const auto& [source, target] : pairs_)
      all.push_back({source, target, &dictionaries_.at(source), &dictionaries_.at(target)});
    return all;
  }

  Split load(const SplitRequest& request) const override {
    const Value settings = options_.in.options().settings();
    if (request.purpose == Purpose::generation || settings["eval_bleu"].boolean() == true)
      require_one_direction();
    Split split = empty_split(request);
    for (const LanguagePair& pair : pairs_)
      split.corpora.push_back({pair.name(), std::make_shared<ParallelDataset>(spec(pair, request))});
    if (pairs_.size() == 1) {
      split.shuffle = Shuffle::gather;
      return split;
    }
    // A sample that is too long to validate on is an error, unless the flags say to skip it.
    const SampleSize longest =
        request.purpose == Purpose::training ? max_size() : SampleSize{no_limit, no_limit};
    const auto seed = static_cast<std::uint32_t>(settings["seed"].integer().value_or(1));
    split.corpora = {{.dataset = std::make_shared<RoundRobinDataset>(split.corpora, seed, longest)}};
    split.sorts_by_length = false;
    return split;
  }

  Split wrap_input(const std::vector<Tokens>& sentences, std::int64_t first_id) const override {
    require_one_direction();
    return split_of_sentences(spec(pairs_.front(), {}), sentences, first_id);
  }

 private:
  static std::string token_symbol(const std::string& language) { return "__" + language + "__"; }

  void require_one_direction() const {
    if (pairs_.size() > 1)
      throw Error("choose one direction to translate with --source-lang and --target-lang");
  }

  void keep_chosen_direction(const std::vector<std::string>& names) {
    if (options_.source_language.has_value() != options_.target_language.has_value())
      throw Error("give both --source-lang and --target-lang, or neither");
    if (!options_.source_language) return;
    pairs_ = {{*options_.source_language, *options_.target_language}};
    if (!std::ranges::count(names, pairs_.front().name()))
      throw Error(
          fmt::format("{} is not among the directions {}", pairs_.front().name(), fmt::join(names, ",")));
  }

  void add_dictionary(const std::string& language, Side side, const std::set<std::string>& languages) {
    if (dictionaries_.contains(language)) return;
    // A checkpoint holds the vocabularies of one direction, which may not be this one.
    if (folders_.empty())
      throw Error("--task multilingual_translation needs its dictionaries", Hint{"name the data folder"});
    Dictionary& dictionary = dictionaries_[language] = read_dictionary(language, side);
    if (encoder_token_.empty() && !decoder_token_) return;
    for (const std::string& other : languages) dictionary.add(token_symbol(other));
  }

  ParallelSpec spec(const LanguagePair& pair, const SplitRequest& request) const {
    const Dictionary& source = dictionaries_.at(pair.source);
    const Dictionary& target = dictionaries_.at(pair.target);
    ParallelSpec result = plain_spec(pair, request);
    result.source_vocabulary = source.size();
    result.target_vocabulary = target.size();
    if (!encoder_token_.empty())
      result.source_ending = {
          *source.find(token_symbol(encoder_token_ == "src" ? pair.source : pair.target))};
    if (decoder_token_) result.start = *target.find(token_symbol(pair.target));
    return result;
  }

  std::string encoder_token_;
  bool decoder_token_;
  std::vector<LanguagePair> pairs_;
  std::map<std::string, Dictionary> dictionaries_;
};

}  // namespace

TaskFactory configure_round_robin(const OptionGroup& in) {
  return [options = RoundRobinOptions{in}](Folders folders) {
    return std::make_unique<RoundRobinTask>(options, std::move(folders));
  };
}

}  // namespace ckpt::train
