#include "tasks/sentence_prediction.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "support/strings.h"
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

/// Where `trained` has each of `names`: by name, or else because all of them are numbers from 0, as in the
/// tables that transformers' models are trained on. Empty if neither.
std::vector<float> places_among(const std::vector<std::string>& trained,
                                const std::vector<std::string>& names) {
  std::vector<float> by_name;
  std::vector<float> by_number;
  for (const std::string& name : names) {
    if (const auto found = std::ranges::find(trained, name); found != trained.end())
      by_name.push_back(static_cast<float>(found - trained.begin()));
    if (const auto number = parse_integer(name); number >= 0 && number < std::ssize(trained))
      by_number.push_back(static_cast<float>(*number));
  }
  if (by_name.size() == names.size()) return by_name;
  return by_name.empty() && by_number.size() == names.size() ? by_number : std::vector<float>();
}

class RenumberedLabels : public LabelFile {
 public:
  RenumberedLabels(std::unique_ptr<LabelFile> file, std::vector<float> numbers)
      : file_(std::move(file)), numbers_(std::move(numbers)) {}

  std::vector<float> read(std::int64_t first, std::int64_t count) const override {
    std::vector<float> labels = file_->read(first, count);
    for (float& label : labels) label = numbers_[static_cast<std::size_t>(label)];
    return labels;
  }

 private:
  std::unique_ptr<LabelFile> file_;
  std::vector<float> numbers_;
};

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
      match_classes(trained, path);
      set_count(std::ssize(labels_.names), path, "classes");
    } else {
      count_as_told(path, "for labels that are numbers in SPLIT.label, give --regression-target");
      if (std::ssize(trained) == labels_.count) labels_.names = trained;
      while (std::ssize(labels_.names) < labels_.count)
        labels_.names.push_back(std::to_string(labels_.names.size()));
    }
    options_.in.record("label_names", make_text_list(labels_.names));
  }

  /// Takes the checkpoint's classes, in its order, if those of the data are among them.
  void match_classes(const std::vector<std::string>& trained, const std::filesystem::path& path) {
    if (trained.empty()) return;
    const bool trains = options_.in.options().settings().find("optimizer") != nullptr;
    std::vector<float> places = places_among(trained, labels_.names);
    // Training on fewer classes is another task, which gets a head of its own.
    if (!places.empty() && (!trains || places.size() == trained.size())) {
      // Numbers may stand for other classes in a new task, so training keeps them as its names.
      const bool keeps_numbers = trains && !std::ranges::count(trained, labels_.names.front());
      class_numbers_ = std::move(places);
      labels_.names = trained;
      for (std::size_t number = 0; keeps_numbers && number < trained.size(); ++number)
        labels_.names[number] = std::to_string(number);
      return;
    }
    if (trains) return;
    const auto is_number = [](const std::string& name) { return parse_integer(name).has_value(); };
    if (!std::ranges::all_of(trained, is_number))
      throw Error(
          path,
          fmt::format("its classes are {}, but those of {} are {}", printable(list_some(labels_.names, 6)),
                      checkpoint().file.string(), printable(list_some(trained, 6))),
          Hint{"give the data the model's names for them"});
    warn("{} does not name its classes, so they are taken to be those of {}, in its order",
         checkpoint().file.string(), path.string());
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
    const std::filesystem::path prefix = part.folder / "label" / part.name;
    if (class_numbers_.empty()) return open_class_labels(prefix, labels_.count, lines);
    return std::make_unique<RenumberedLabels>(open_class_labels(prefix, std::ssize(class_numbers_), lines),
                                              class_numbers_);
  }

  /// The model's number for each of the data's classes. Empty if it has none of its own.
  std::vector<float> class_numbers_;
};

}  // namespace

TaskFactory configure_sentence_prediction(const OptionGroup& in) {
  const PredictionOptions options{in};
  in.without_effect({"add-prev-output-tokens"}, Arity::none);  // BART makes its decoder's input itself
  return [options](Folders folders) { return std::make_unique<PredictionTask>(options, std::move(folders)); };
}

}  // namespace ckpt::train
