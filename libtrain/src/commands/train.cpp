#include "commands/train.h"

#include <fmt/ranges.h>

#include "checkpoints/weights.h"
#include "ckpt/error.h"
#include "commands/command.h"
#include "commands/invocation.h"
#include "distributed/launch.h"
#include "host/messages.h"
#include "tasks/data_folders.h"
#include "text/text_options.h"
#include "training/finetuning.h"
#include "training/plan_report.h"
#include "training/trainer.h"

namespace ckpt::train {
namespace {

/// Returns whether it did.
bool hush_if_spoken_for(const Options& options) {
  return !options.is_catalogue() && (HostScope::current().is_quiet = is_spoken_for());
}

class Train : public Command {
 public:
  explicit Train(Options& options) : options_(options) { declare_training_leftovers(options); }

  int run() override { return launch({}).status; }

  TrainResult launch(const Variables& for_ranks) {
    check_flags();
    Launch launch = plan_launch(training_.ranks, count_gpus(runtime_options_));
    training_.ranks.in.record("distributed_world_size", launch.place.ranks);
    HostScope& call = HostScope::current();
    if (launch.start && !is_dry_run_) {
      launch.start->variables.insert(for_ranks.begin(), for_ranks.end());
      return {.status = call.host.start_ranks(*launch.start)};
    }

    call.is_quiet = launch.place.rank > 0;
    const auto ranks = launch.start ? std::make_unique<Group>() : join_ranks(launch, training_.ranks);
    // A group waits for the other ranks when it is destroyed, so an error must not unwind past one.
    std::unique_ptr<Group> devices;
    try {
      return as_errors([&] {
        const Place& place = ranks->place();
        const Runtime runtime =
            start_runtime(runtime_options_, launch.gpu.value_or(place.local_rank), place.cores);
        devices = join_devices(*ranks, runtime.device);
        return train(devices ? *devices : *ranks, runtime, launch.place.ranks);
      });
    } catch (const std::exception& error) {
      if (ranks->size() == 1) throw;
      ranks->fail(error.what());
    }
  }

 private:
  /// A dry run plans for `ranks` without starting them.
  TrainResult train(Group& group, const Runtime& runtime, std::int64_t ranks) {
    seed_generators(runtime.seed);
    const Folders folders = data_folders(options_);
    const std::unique_ptr<Task> task = open_task_(folders);
    const DataWatch watch(folders, training_.epochs.subset);
    RunState state = resumption_ ? resumption_->state : RunState();
    LearnerParts parts = make_parts(*task);
    if (const auto limit = parts.model->size_limit()) task->limit_size(*limit);

    state.streams = choose_streaming(training_.streaming, *task, training_.epochs.subset);
    if (state.streams) warn_of_folders_without(training_.epochs.subset, folders);
    const Survey data = survey(task->load(training_.training_request(state)),
                               training_.training_pass(runtime.seed, state.epoch));
    const Plan plan = make_plan(parts, training_, runtime, data, state.epoch, ranks);
    check_same_on_all_ranks(plan, state, group);
    if (plan.data.samples == 0 && plan.data.skipped > 0 && !plan.data.is_estimate)
      throw Error("every training sample is too long; raise --max-tokens or the --max-...-positions flags");
    parts.cutter = make_cutter(plan, parts, options_, runtime);
    std::optional<Validator> validator;
    if (!training_.epochs.never_validates)
      validator.emplace(*task, validation_, training_.batching, runtime.seed, group, parts.cutter);

    const std::string summary = describe(plan, training_, runtime, task->goal(), resumption());
    if (is_dry_run_) {
      print_output(logging_.given_format() == LogFormat::json ? to_json(to_event(plan)) : summary + '\n');
    } else {
      print_message(summary);
    }
    warn_if_beyond_memory(plan, runtime);
    if (is_dry_run_) return {};

    std::unique_ptr<SaveFolderLock> lock;
    if (!group.is_first()) {
      logging_.file.reset();
      logging_.tensorboard.reset();
    } else if (!saving_.disabled) {
      lock = prepare_save_folder(saving_);
    }
    Log log(logging_);
    Learner learner(std::move(parts), training_, runtime, group, resumption());
    resumption_.reset();  // an open checkpoint would hold its disk space after it is replaced

    return Trainer(training_, *task, watch, learner, validator ? &*validator : nullptr, log, group, state,
                   runtime.seed)
        .run(HostScope::current().host);
  }

  const Resumption* resumption() const { return resumption_ ? &*resumption_ : nullptr; }

  /// Opens the checkpoint to start from, whose settings the options declared after this can take.
  std::optional<Resumption> open_checkpoint() const {
    if (options_.is_catalogue()) return std::nullopt;
    std::optional<Resumption> found = find_resumption(restore_, saving_, loading_);
    if (!found) return found;
    // With --arch, the command line describes the model, as it does in fairseq.
    StoredSettings stored{found->run.path(), found->run.settings};
    if (!options_.given("arch") && !options_.given("a"))
      stored.inheriting_groups = {"model", "task", "criterion"};
    options_.inherit(std::move(stored));
    return found;
  }

  void check_flags() const {
    if (!training_.batching.has_limit())
      throw Error("limit the size of a batch with --max-tokens or --batch-size");

    const bool is_fp16 = runtime_options_.fp16 || runtime_options_.lean_fp16;
    options_.report_idle(!is_fp16, "without --fp16",
                         {"fp16-init-scale", "fp16-scale-window", "fp16-scale-tolerance",
                          "threshold-loss-scale", "min-loss-scale", "fp16-no-flatten-grads"});
    options_.report_idle(!training_.ema.enabled, "without --store-ema",
                         {"ema-decay", "ema-start-update", "ema-update-freq", "ema-fp32"});
    options_.report_idle(training_.epochs.never_validates, "with --disable-validation",
                         {"patience", "eval-bleu", "keep-best-checkpoints"});
    validation_.bleu.report_idle();
    report_idle_overrides(loading_, {&options_});
  }

  void check_metric(const Task& task, const Criterion& criterion) const {
    const std::string& metric = saving_.metric;
    if (metric == "bleu" && !validation_.bleu.enabled)
      throw Error("--best-checkpoint-metric bleu needs --eval-bleu");
    if (metric == "accuracy" && !criterion.reports_accuracy())
      throw Error(
          "--best-checkpoint-metric accuracy needs classes or choices to predict, or "
          "label_smoothed_cross_entropy with --report-accuracy");
    if (metric == "ppl" && task.labels().count > 0)
      throw Error("--best-checkpoint-metric ppl: labels have no perplexity; use loss or accuracy");
    if (saving_.maximizes && metric != "bleu" && metric != "accuracy")
      warn("the worst {} will count as the best; check --maximize-best-checkpoint-metric", metric);
  }

  LearnerParts make_parts(const Task& task) {
    const OptimizationOptions& optimization = training_.optimization;
    LearnerParts parts{
        make_model_({task, task.max_size(), resumption_ ? &resumption_->run.weights : nullptr, true}),
        std::move(criterion_), std::move(optimizer_),
        make_schedule_({optimization.rates, optimization.max_update, saving_.maximizes})};
    parts.text = to_value(text_.model_text(task));
    parts.criterion->prepare(task, *parts.model);
    check_metric(task, *parts.criterion);
    ParameterStore& store = parts.model->parameters();
    if (resumption_) parts.model->upgrade(resumption_->run.weights);
    freeze(store, finetuning_, resumption());
    reinitialize(store, finetuning_, resumption_ ? &*resumption_ : nullptr);
    if (!resumption_) return parts;

    SavedRun& run = resumption_->run;
    check_weights(store, run.weights, task, loading_.resizes_embeddings);
    check_resumable(parts, *resumption_);
    if (const auto changes = options_.departures("model"); !changes.empty())
      note("the model differs from that of {}: {}", run.path().string(), fmt::join(changes, ", "));
    return parts;
  }

  // The order matters: a checkpoint's settings reach only the options below it, and a schedule may take
  // --min-lr.
  Options& options_;
  [[maybe_unused]] bool is_hushed_ = hush_if_spoken_for(options_);
  bool is_dry_run_ =
      OptionGroup(options_, "", "Planning").flag("dry-run", "check everything, print the plan and stop");
  SaveOptions saving_{{options_, "checkpoint", "Saving"}};
  RestoreOptions restore_{{options_, "checkpoint", "Resuming and finetuning"}};
  LoadOptions loading_{restore_.in.stored_in("")};
  FinetuningOptions finetuning_{loading_.in};
  std::optional<Resumption> resumption_ = open_checkpoint();

  TaskFactory open_task_ = configure_task(options_);
  TextOptions text_{{options_, "", "The tokenizer to store, for data that was tokenized beforehand"}};
  ModelFactory make_model_ = configure_model(options_);
  std::unique_ptr<Criterion> criterion_ = configure_criterion(options_);
  std::unique_ptr<Optimizer> optimizer_ = configure_optimizer(options_);
  ScheduleFactory make_schedule_ = configure_schedule(options_);
  RuntimeOptions runtime_options_{{options_, "common", "Precision and device"}};
  TrainingOptions training_{options_, saving_};
  ValidationOptions validation_{training_.epochs.in};
  LogOptions logging_{{options_, "common", "Logging"}};
};

}  // namespace

std::unique_ptr<Command> configure_train(Options& options) { return std::make_unique<Train>(options); }

TrainResult train(const Settings& settings, Host& host, const Variables& for_ranks) {
  return serve(host, [&] { return Configured<Train>(settings)->launch(for_ranks); });
}

TrainResult train(const Settings& settings, Host& host) { return train(settings, host, {}); }

}  // namespace ckpt::train
