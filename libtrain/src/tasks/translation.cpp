#include "tasks/translation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "ckpt/error.h"
#include "host/messages.h"
#include "support/strings.h"
#include "tasks/languages.h"
#include "tasks/parallel_task.h"

namespace ckpt::train {
namespace {

/// The pair in the names of a folder's files, such as train.de-en.de.idx.
LanguagePair infer_languages(const std::filesystem::path& folder) {
  std::set<std::string> pairs;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    const auto parts = split(name, ".");
    if (parts.size() >= 4 && parts.back() == "idx" && LanguagePair::named(parts[parts.size() - 3]))
      pairs.emplace(parts[parts.size() - 3]);
  }
  if (pairs.size() != 1)
    throw Error(folder,
                fmt::format("it holds {}; choose the direction with --source-lang and --target-lang",
                            pairs.empty() ? "no language pair" : fmt::to_string(fmt::join(pairs, " and "))));
  return *LanguagePair::named(*pairs.begin());
}

LanguagePair choose_languages(const ParallelOptions& options, const Folders& folders) {
  if ((options.source_language && options.target_language) || folders.empty())
    return {options.source_language.value_or("source"), options.target_language.value_or("target")};
  LanguagePair found = infer_languages(folders.front());
  if (options.source_language == found.target || options.target_language == found.source)
    std::swap(found.source, found.target);
  return {options.source_language.value_or(found.source), options.target_language.value_or(found.target)};
}

void warn_if_reversed(const LanguagePair& languages, const StoredSettings& stored) {
  const Value settings = stored.values;
  if (languages.source != languages.target && settings["source_lang"].text() == languages.target &&
      settings["target_lang"].text() == languages.source)
    warn("{} was trained for {}-{}, the reverse of this direction", stored.file.string(), languages.target,
         languages.source);
}

struct TranslationOptions {
  OptionGroup in;
  ParallelOptions parallel{in};
  bool prepends_bos = in.flag("prepend-bos", "start each sentence with <s>, as BART's were in pretraining");
};

TranslationOptions read_translation_options(const OptionGroup& in) {
  TranslationOptions options{in};
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"load-alignments"}, false,
                            "training on alignments is missing, but --print-alignment works with any model");
  training_only.unsupported({"num-batch-buckets"}, 0);
  return options;
}

class TranslationTask : public ParallelTask {
 public:
  TranslationTask(const TranslationOptions& options, Folders folders)
      : ParallelTask(options.parallel, std::move(folders)),
        prepends_bos_(options.prepends_bos),
        languages_(choose_languages(options_, folders_)) {
    warn_if_reversed(languages_, options_.in.options().stored());
    options_.in.record("source_lang", languages_.source);
    options_.in.record("target_lang", languages_.target);
    source_dictionary_ = read_dictionary(languages_.source, Side::source);
    target_dictionary_ = read_dictionary(languages_.target, Side::target);
    keep_mask();
  }

  Split load(const SplitRequest& request) const override {
    Split split = empty_split(request);
    split.corpora.push_back({languages_.name(), std::make_shared<ParallelDataset>(spec(request))});
    if (request.name != "test") split.shuffle = Shuffle::gather;
    return split;
  }

  Split wrap_input(const std::vector<Tokens>& sentences, std::int64_t first_id) const override {
    return split_of_sentences(spec({}), sentences, first_id);
  }

 protected:
  virtual ParallelSpec spec(const SplitRequest& request) const {
    ParallelSpec result = plain_spec(languages_, request);
    if (prepends_bos_) result.source_prefix = result.target_prefix = {bos_token};
    result.forces_prefix = false;
    return result;
  }

  /// A data-bin leaves a final <mask> to the task. A model that has one keeps it, or it would compute
  /// otherwise.
  void keep_mask() {
    const std::optional<ModelText> trained = stored_text(options_.in.options().stored().values);
    if (!trained || trained->target.symbols.back() != mask_symbol) return;
    for (Dictionary* dictionary : {&source_dictionary_, &target_dictionary_})
      if (dictionary->size() + 1 == trained->target.size()) dictionary->add(mask_symbol);
  }

  bool prepends_bos_;
  LanguagePair languages_;
};

class MbartTask : public TranslationTask {
 public:
  MbartTask(const TranslationOptions& options, const LanguageOptions& listing, Folders folders)
      : TranslationTask(options, std::move(folders)) {
    const std::vector<std::string> languages = resolve_languages(listing, {});
    if (languages.empty()) throw Error("list the languages of pretraining with --langs, in their order");
    for (const std::string& language : {languages_.source, languages_.target})
      if (!std::ranges::count(languages, language))
        throw Error(fmt::format("{} is not among the languages {}", language, fmt::join(languages, ",")),
                    Hint{"choose two of them with --source-lang and --target-lang"});
    options_.in.record("langs", join(languages, ","));
    for (Dictionary* dictionary : {&source_dictionary_, &target_dictionary_}) {
      for (const std::string& language : languages) dictionary->add(token_symbol(language));
      dictionary->add(mask_symbol);
    }
  }

 private:
  static std::string token_symbol(const std::string& language) { return '[' + language + ']'; }

  ParallelSpec spec(const SplitRequest& request) const override {
    ParallelSpec result = TranslationTask::spec(request);
    result.start = *target_dictionary_.find(token_symbol(languages_.target));
    result.source_ending = {eos_token, *source_dictionary_.find(token_symbol(languages_.source))};
    result.target_ending = {eos_token, result.start};
    return result;
  }
};

}  // namespace

TaskFactory configure_translation(const OptionGroup& in) {
  return [options = read_translation_options(in)](Folders folders) {
    return std::make_unique<TranslationTask>(options, std::move(folders));
  };
}

TaskFactory configure_mbart_translation(const OptionGroup& in) {
  const TranslationOptions options = read_translation_options(in);
  const LanguageOptions listing{.in = in, .pairs = {}, .language_file = std::nullopt};
  return [options, listing](Folders folders) {
    return std::make_unique<MbartTask>(options, listing, std::move(folders));
  };
}

}  // namespace ckpt::train
