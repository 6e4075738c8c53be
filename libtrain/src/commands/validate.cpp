#include <fmt/format.h>

#include "ckpt/error.h"
#include "commands/command.h"
#include "commands/trained_models.h"
#include "criteria/labels.h"
#include "io/output_file.h"
#include "tasks/data_folders.h"
#include "training/validator.h"

namespace ckpt::train {
namespace {

class Validate : public Command {
 public:
  explicit Validate(Options& options) : options_(options) {
    declare_model_leftovers(options);
    logging_.in.without_effect({"log-interval"}, Arity::one);
  }

  int run() override {
    validation_.bleu.report_idle();
    const Runtime runtime = start_runtime(runtime_options_);
    const std::unique_ptr<Task> task = open_task_(data_folders(options_));
    if (predictions_ && task->goal() != Goal::ranking)
      throw Error("--save-predictions needs --task sentence_ranking", Hint("`ckpt predict` writes labels"));
    const auto models = checkpoints_.load(*task, runtime);
    criterion_->prepare(*task, *models.front());
    Log log(logging_);
    Group alone;
    Validator(*task, validation_, batching_, runtime.seed, alone).run(*models.front(), *criterion_, log, {});
    if (predictions_) save_predictions(*task, *models.front(), runtime.seed);
    return 0;
  }

 private:
  void save_predictions(const Task& task, const Model& model, std::int64_t seed) const {
    const at::NoGradGuard no_gradients;
    std::string lines;
    for (const std::string& subset : texts_in(validation_.subsets)) {
      for (const auto batches = open_batches(task.load({subset}), batching_.evaluation_pass(seed));
           !batches->done();) {
        const Batch batch = batches->next();
        const at::Tensor chosen = label_scores(model, batch, Mode::evaluation).argmax(1).cpu();
        for (std::int64_t row = 0; const Sample& sample : batch.samples)
          lines += fmt::format("{}\t{}\t{}\n", sample.id, chosen[row++].item<std::int64_t>(),
                               sample.label.front());
      }
    }
    OutputFile file(*predictions_, true);
    file.write(0, lines);
    file.commit();
  }

  Options& options_;
  TrainedModels checkpoints_{options_};
  TaskFactory open_task_ = configure_task(options_);
  std::unique_ptr<Criterion> criterion_ = configure_criterion(options_);
  BatchOptions batching_{{options_, "dataset", "Batches"}};
  ValidationOptions validation_{batching_.in.under("Validation")};
  std::optional<std::string> predictions_ = validation_.in.stored_in("").text(
      "save-predictions", "write each ranking's id, choice and label to this file");
  RuntimeOptions runtime_options_{{options_, "common", "Precision and device"}};
  LogOptions logging_{{options_, "common", "Logging"}};
};

}  // namespace

std::unique_ptr<Command> configure_validate(Options& options) { return std::make_unique<Validate>(options); }

}  // namespace ckpt::train
