#include <cmath>
#include <numbers>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "commands/command.h"
#include "commands/trained_models.h"
#include "commands/word_scores.h"
#include "host/messages.h"
#include "report/log.h"
#include "report/stopwatch.h"
#include "tasks/data_folders.h"
#include "training/batch_options.h"

namespace ckpt::train {
namespace {

class EvalLm : public Command {
 public:
  explicit EvalLm(Options& options) : options_(options) {
    declare_model_leftovers(options);
    in_.without_effect({"softmax-batch", "log-interval"}, Arity::one);
    in_.without_effect({"quiet"}, Arity::none);
  }

  int run() override {
    const Runtime runtime = start_runtime(runtime_options_);
    const std::unique_ptr<Task> task = open_task_(data_folders(options_));
    if (task->goal() != Goal::next_tokens)
      throw Error("eval-lm scores a model of --task language_modeling; `ckpt validate` scores the others");
    const auto models = checkpoints_.load(*task, runtime);
    const auto batches = open_batches(
        task->load({.name = subset_, .purpose = Purpose::generation, .context_window = context_window_}),
        batching_.evaluation_pass(runtime.seed));

    Log log(logging_);
    WordScores words(task->target_dictionary(), word_options_);
    const Stopwatch stopwatch;
    log.start_progress(subset_, 0, batches->size());
    while (!batches->done()) {
      score(*models.front(), batches->next(), words);
      log.show_progress(batches->position(), {});
    }
    if (words.count() == 0)
      throw Error(fmt::format("no token of '{}' was scored, so it has no perplexity", subset_));
    words.print_statistics();
    report(words, stopwatch.seconds(), log);
    return 0;
  }

 private:
  static void score(const Model& model, const Batch& batch, WordScores& words) {
    const at::NoGradGuard no_gradients;
    std::vector<std::int64_t> targets = batch.target.tokens;
    std::erase(targets, pad_token);
    const at::Tensor nll =
        model.output().loss(model.features(batch, Mode::evaluation), targets, 0, Mode::evaluation).nll.cpu();

    const float* next = nll.const_data_ptr<float>();
    for (const Sample& sample : batch.samples) {
      Tokens tokens = sample.target;
      std::erase(tokens, pad_token);
      words.add(sample.id, tokens, {next, tokens.size()});
      next += tokens.size();
    }
  }

  void report(const WordScores& words, double seconds, Log& log) const {
    const auto count = static_cast<double>(words.count());
    const double loss = words.nll() / count / std::numbers::ln2;
    log.write({"valid",
               subset_,
               {{"loss", loss},
                {"nll_loss", loss},
                {"ppl", std::exp2(loss)},
                {"tokens", count},
                {"wps", count / seconds}}});
    note("Evaluated {} in {:.1f} s\nLoss (base 2): {:.4f}, Perplexity: {:.2f}",
         format_count(words.count(), "token"), seconds, loss, std::exp2(loss));
  }

  Options& options_;
  TrainedModels checkpoints_{options_};
  OptionGroup in_{options_, "", "Scoring"};
  std::string subset_ = in_.text("gen-subset", "test", "the split to score");
  std::int64_t context_window_ =
      in_.integer("context-window", 0, "this much of each sample is earlier text, read but not scored",
                  {0, dimension.high});
  WordScoreOptions word_options_{in_};
  TaskFactory open_task_ = configure_task(options_);
  BatchOptions batching_{{options_, "dataset", "Batches"}};
  RuntimeOptions runtime_options_{{options_, "common", "Precision and device"}};
  LogOptions logging_{{options_, "common", "Logging"}};
};

}  // namespace

std::unique_ptr<Command> configure_eval_lm(Options& options) { return std::make_unique<EvalLm>(options); }

}  // namespace ckpt::train
