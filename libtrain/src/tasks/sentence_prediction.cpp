#include "tasks/sentence_prediction.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "report/messages.h"
#include "tasks/sentence_task.h"

namespace ckpt::train {
namespace {

struct PredictionOptions {
  OptionGroup in;
  SentenceOptions sentences{in};
  std::string head = sentences.head_name("classification-head-name");
  bool is_regression = in.stored_in("criterion").flag("regression-target", "predict numbers, not a class");
};

std::vector<std::string> read_class_names(const std::filesystem::path& path) {
  const Dictionary dictionary = Dictionary::read(path);
  std::vector<std::string> names;
  for (Token token = special_token_count; token < dictionary.size() && !dictionary.is_filler(token); ++token)
    names.push_back(dictionary.symbol(token));
  return names;
}

class PredictionTask : public SentenceTask {
 public:
  PredictionTask(const PredictionOptions& options, Folders folders)
      : SentenceTask(options.sentences, std::move(folders)) {
    labels_ = {.head = options.head, .is_regression = options.is_regression};
    options.is_regression ? count_values() : name_classes();
  }

  Goal goal() const override { return Goal::labels; }

  Split wrap_input(const std::vector<Tokens>& sentences, std::int64_t first_id) const override {
    const SplitRequest request{"input", Purpose::generation};
    const SentenceLayout layout = layout_for(request);
    std::vector<Sample> samples;
    samples.reserve(sentences.size());
    for (const Tokens& sentence : sentences) {
      const auto second = std::find(sentence.begin(), sentence.end() - 1, eos_token) + 1;
      samples.push_back(layout.assemble(first_id++, {{sentence.begin(), second}, {second, sentence.end()}}));
    }
    return split_of(request, corpus_of(std::move(samples)));
  }

 private:
  const StoredSettings& checkpoint() const { return options_.in.options().stored(); }

  /// For data without labels, which can only be predicted.
  void count_as_told(const std::filesystem::path& missing, std::string_view advice) {
    const auto count = options_.count ? options_.count : Value(checkpoint().values)["num_classes"].integer();
    if (!count || *count > 1 << 24) throw Error(missing, fmt::format("there is no such file; {}", advice));
    set_count(*count, checkpoint().file, "labels");
  }

  void count_values() {
    if (folders_.empty()) return count_as_told(checkpoint().file, "give --num-classes");
    for (const char* split : {"train", "valid", "test"})
      if (const auto path = label_path({folders_.front(), split}); exists(path))
        return set_count(values_per_line(path), path, "values on a line");
    count_as_told(label_path({folders_.front(), "train"}), "give --num-classes");
  }

  void name_classes() {
    const std::filesystem::path path = agreed_dictionary(folders_, "label/dict.txt");
    const std::vector<std::string> trained = texts_in(Value(checkpoint().values)["label_names"]);
    if (exists(path)) {
      labels_.names = read_class_names(path);
      set_count(std::ssize(labels_.names), path, "classes");
      if (trained != labels_.names && std::ranges::is_permutation(trained, labels_.names))
        warn("{} numbers its classes otherwise than {} did, so that model's answers will be mixed up",
             path.string(), checkpoint().file.string());
    } else {
      count_as_told(path, "for labels that are numbers in SPLIT.label, give --regression-target");
      if (std::ssize(trained) == labels_.count) labels_.names = trained;
      while (std::ssize(labels_.names) < labels_.count)
        labels_.names.push_back(std::to_string(labels_.names.size()));
    }
    options_.in.record("label_names", make_text_list(labels_.names));
  }

  std::int64_t input_count(const SplitPart& part) const override {
    return is_directory(part.folder / input_name(1)) ? 2 : 1;
  }

  std::filesystem::path label_path(const SplitPart& part) const override {
    return labels_.is_regression ? SentenceTask::label_path(part)
                                 : part.folder / "label" / (part.name + ".idx");
  }

  std::unique_ptr<LabelFile> open_labels(const SplitPart& part, const TokenFile& lines) const override {
    if (labels_.is_regression) return open_number_labels(label_path(part), {.values = labels_.count}, lines);
    return open_class_labels(part.folder / "label" / part.name, labels_.count, lines);
  }
};

}  // namespace

TaskFactory configure_sentence_prediction(const OptionGroup& in) {
  const PredictionOptions options{in};
  in.unsupported({"add-prev-output-tokens"}, false, "it serves encoder-decoder models");
  return [options](Folders folders) { return std::make_unique<PredictionTask>(options, std::move(folders)); };
}

}  // namespace ckpt::train
