#include "tasks/sentence_ranking.h"

#include "ckpt/error.h"
#include "tasks/sentence_task.h"

namespace ckpt::train {
namespace {

struct RankingOptions {
  OptionGroup in;
  SentenceOptions sentences{in};
  std::string head = sentences.head_name("ranking-head-name");
  std::optional<std::int64_t> option_limit =
      in.integer("max-option-length", "cut each option to this, the initial token included", dimension);
};

class RankingTask : public SentenceTask {
 public:
  RankingTask(const RankingOptions& options, Folders folders)
      : SentenceTask(options.sentences, std::move(folders)) {
    if (folders_.empty()) throw Error("--task sentence_ranking reads only a data folder", Hint{"name one"});
    layout_.ranks = true;
    layout_.option_limit = static_cast<std::int32_t>(options.option_limit.value_or(no_limit));
    labels_.head = options.head;
    while (is_directory(folders_.front() / input_name(std::ssize(labels_.names) + 1)))
      labels_.names.push_back(std::to_string(labels_.names.size()));
    set_count(std::ssize(labels_.names), folders_.front(), "folders of options (input1, input2, ...)");
    // fairseq's criterion reads it too.
    options.in.stored_in("criterion").record("num_classes", labels_.count);
    options.in.stored_in("criterion").record("save_predictions", {});  // fairseq builds its criterion from it
  }

  Goal goal() const override { return Goal::ranking; }

  Split wrap_input(const std::vector<Tokens>&, std::int64_t) const override {
    throw Error(
        "--task sentence_ranking reads only a data folder; run preprocess on the contexts and options");
  }

 private:
  std::int64_t input_count(const SplitPart&) const override { return labels_.count + 1; }

  std::unique_ptr<LabelFile> open_labels(const SplitPart& part, const TokenFile& lines) const override {
    return open_number_labels(label_path(part), {.choices = labels_.count}, lines);
  }
};

}  // namespace

TaskFactory configure_sentence_ranking(const OptionGroup& in) {
  const RankingOptions options{in};
  return [options](Folders folders) { return std::make_unique<RankingTask>(options, std::move(folders)); };
}

}  // namespace ckpt::train
