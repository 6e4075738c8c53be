#include "tasks/translation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "ckpt/error.h"
#include "report/messages.h"
#include "support/strings.h"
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

class TranslationTask : public ParallelTask {
 public:
  TranslationTask(ParallelOptions options, Folders folders)
      : ParallelTask(std::move(options), std::move(folders)),
        languages_(choose_languages(options_, folders_)) {
    warn_if_reversed(languages_, options_.in.options().stored());
    options_.in.record("source_lang", languages_.source);
    options_.in.record("target_lang", languages_.target);
    source_dictionary_ = read_dictionary(languages_.source, Side::source);
    target_dictionary_ = read_dictionary(languages_.target, Side::target);
  }

  Split load(const SplitRequest& request) const override {
    Split split = empty_split(request);
    split.corpora.push_back(
        {languages_.name(), std::make_shared<ParallelDataset>(plain_spec(languages_, request))});
    if (request.name != "test") split.shuffle = Shuffle::gather;
    return split;
  }

  Split wrap_input(const std::vector<Tokens>& sentences, std::int64_t first_id) const override {
    return split_of_sentences(plain_spec(languages_, {}), sentences, first_id);
  }

 private:
  LanguagePair languages_;
};

}  // namespace

TaskFactory configure_translation(const OptionGroup& in) {
  const ParallelOptions options{in};
  const OptionGroup training_only = in.inheriting(Inheritance::never);
  training_only.unsupported({"load-alignments"}, false);
  training_only.unsupported({"num-batch-buckets"}, 0);
  return
      [options](Folders folders) { return std::make_unique<TranslationTask>(options, std::move(folders)); };
}

}  // namespace ckpt::train
