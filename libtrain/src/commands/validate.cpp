#include "commands/command.h"
#include "commands/trained_models.h"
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
    const auto models = checkpoints_.load(*task, runtime);
    criterion_->prepare(*task, *models.front());
    Log log(logging_);
    Group alone;
    Validator(*task, validation_, batching_, runtime.seed, alone).run(*models.front(), *criterion_, log, {});
    return 0;
  }

 private:
  Options& options_;
  TrainedModels checkpoints_{options_};
  TaskFactory open_task_ = configure_task(options_);
  std::unique_ptr<Criterion> criterion_ = configure_criterion(options_);
  BatchOptions batching_{{options_, "dataset", "Batches"}};
  ValidationOptions validation_{batching_.in.under("Validation")};
  RuntimeOptions runtime_options_{{options_, "common", "Precision and device"}};
  LogOptions logging_{{options_, "common", "Logging"}};
};

}  // namespace

std::unique_ptr<Command> configure_validate(Options& options) { return std::make_unique<Validate>(options); }

}  // namespace ckpt::train
