#include "training/learner.h"

#include "checkpoints/optimizer_state.h"
#include "checkpoints/stored_config.h"
#include "checkpoints/tensors.h"
#include "checkpoints/weights.h"
#include "ckpt/error.h"
#include "distributed/shares.h"
#include "host/messages.h"

namespace ckpt::train {

void check_resumable(const LearnerParts& parts, const Resumption& resumption) {
  if (!resumption.takes_optimizer) return;
  if (!resumption.run.weights.rows.empty()) {
    throw Error(resumption.run.path(), "its optimizer state is that of another dictionary",
                Hint{"add --reset-optimizer, or use --finetune-from-model"});
  }
  check_optimizer(resumption.run, *parts.optimizer);
  const Value stored = resumption.history()["criterion_name"];
  if (stored.text() && stored.text() != parts.criterion->class_name())
    throw Error(resumption.run.path(),
                fmt::format("it was trained with {}, but this run uses {}; give the same --criterion, or add "
                            "--reset-optimizer to keep only the weights",
                            *stored.text(), parts.criterion->class_name()));
}

Learner::Learner(LearnerParts parts, const TrainingOptions& options, const Runtime& runtime, Group& group,
                 const Resumption* resumption)
    : options_(options),
      runtime_(runtime),
      group_(group),
      model_(std::move(parts.model)),
      criterion_(std::move(parts.criterion)),
      schedule_(std::move(parts.schedule)),
      text_(std::move(parts.text)),
      optimizer_(allocate(std::move(parts.optimizer), resumption)),
      accumulator_(*model_, *criterion_, optimizer_, std::move(parts.cutter), group,
                   options.ranks.bucket_bytes) {
  if (options.ema.enabled && group.is_first())
    ema_ = model_->parameters().weights().to(options.ema.in_fp32 ? at::kFloat : runtime.dtype, false, true);
  if (!resumption) return;

  const SavedRun& run = resumption->run;
  starting_weights_ = run.path();
  if (resumption->takes_optimizer) import_optimizer_state(run, model_->parameters(), optimizer_);
  if (const auto rate = number_in(run.root().at("last_optimizer_state/param_groups/0/lr"));
      rate && resumption->takes_schedule)
    schedule_->restore(resumption->history()["lr_scheduler_state"], *rate);
  if (resumption->takes_ema && ema_.defined() && run.weights.rows.empty()) restore_ema(run);
}

OptimizerState Learner::allocate(std::unique_ptr<Optimizer> optimizer, const Resumption* resumption) {
  ParameterStore& store = model_->parameters();
  const StoredWeights* stored = resumption ? &resumption->run.weights : nullptr;
  at::Tensor precise = !stored || !stored->fresh.empty() ? model_->initial_weights() : at::Tensor();
  if (stored) precise = read_weights(store, *stored, precise);
  if (resumption && resumption->takes_optimizer) refine_from_master_weights(resumption->run, store, precise);
  group_.broadcast(precise, 0);  // another kind of CPU may draw other bits from the same seed
  store.bind(precise.to(runtime_.device, runtime_.dtype));
  if (resumption) check_no_overflow(store, resumption->run.path());
  const FlatRange own =
      is_sharded() ? share_of(store.extent(), group_.rank(), group_.size()) : FlatRange{0, store.extent()};
  precise = runtime_.keeps_master_weights
                ? own.of(precise).to(runtime_.device, at::kFloat, false, /*copy=*/is_sharded())
                : at::Tensor();
  store.enable_gradients();

  OptimizerState state(std::move(optimizer), store, own);
  state.master_weights = precise;
  if (runtime_.dtype == at::kHalf)
    state.scaler.emplace(options_.loss_scale, options_.optimization.batch_counts.front() * group_.size());
  return state;
}

void Learner::restore_ema(const SavedRun& run) const {
  const Value extra = run.root()["extra_state"];
  const auto stored = StoredWeights::from(
      extra["ema_fp32_params"].is_none() ? extra["ema"] : extra["ema_fp32_params"], run.path());
  if (stored.tensors.empty())
    note("{} has no moving average, so that starts from its weights", run.path().string());
  // fairseq's copy lacks the final norms, which therefore start from the live weights.
  for (const Parameter& parameter : model_->parameters().parameters()) {
    const Tensor* average = find_weight(stored, parameter);
    if (!average || average->shape != parameter.shape) continue;
    read_into(parameter.view_of(ema_), *average);
    average->storage->verify();
  }
}

std::optional<double> Learner::loss_scale() const {
  return optimizer_.scaler ? std::optional(optimizer_.scaler->scale()) : std::nullopt;
}

SummedGradients Learner::forward_backward(std::span<const Batch> batches, const RunState& state,
                                          const StatusReader& read_status) {
  // No generator's state needs saving when each update seeds its own.
  return accumulator_(batches, runtime_.seed + state.updates, read_status);
}

std::optional<Tally> Learner::step(const SummedGradients& gradients, const RunState& state) {
  ParameterStore& store = model_->parameters();
  Tally tally = gradients.tally;
  tally.steps = 1;
  tally.gradient_norm = apply_update(
      store, optimizer_,
      {gradients.norm, rate(state), tally.sample_size, options_.optimization.max_norm, gradients.divisor});
  if (!tally.gradient_norm) return std::nullopt;
  starting_weights_.clear();
  if (is_sharded()) exchange_shares(group_, store.weights());
  if (ema_.defined()) step_ema(ema_, store.weights(), options_.ema, state.updates + 1);
  return tally;
}

void Learner::check_finite(const RunState& state) const {
  const ParameterStore& store = model_->parameters();
  if (const Parameter* bad = find_nonfinite(store, store.weights())) {
    throw Error(
        fmt::format("training has diverged: after update {}, {} is not finite, so nothing more is saved",
                    state.updates, bad->names.front()),
        Hint{"resume with a lower --lr"});
  }
}

OptimizerState Learner::gather_optimizer() const {
  OptimizerState whole = optimizer_;
  if (!is_sharded()) return whole;
  const std::int64_t size = model_->parameters().extent();
  whole.own = {0, size};
  for (at::Tensor& moment : whole.moments) moment = gather_shares(group_, moment, size);
  if (whole.master_weights.defined())
    whole.master_weights = gather_shares(group_, whole.master_weights, size);
  return whole;
}

std::string Learner::optimizer_class_name() const {
  if (runtime_.dtype == at::kFloat) return optimizer_.rule->class_name();
  return runtime_.keeps_master_weights ? "FP16Optimizer" : "MemoryEfficientFP16Optimizer";
}

Value Learner::checkpoint(const RunState& state, std::optional<double> score) const {
  const auto optimizer = options_.saving.omits_optimizer ? std::nullopt : std::optional(gather_optimizer());
  if (!group_.is_first()) return {};

  const ParameterStore& store = model_->parameters();
  Dict extra = export_run_state(state, score, group_.size());
  if (ema_.defined()) {
    const Value average = state_dict(store, ema_);
    extra.set("ema",
              ema_.scalar_type() == runtime_.dtype ? average : state_dict(store, ema_.to(runtime_.dtype)));
    if (options_.ema.in_fp32) extra.set("ema_fp32_params", average);
  }
  const Dict history{{"criterion_name", criterion_->class_name()},
                     {"optimizer_name", optimizer_class_name()},
                     {"lr_scheduler_state", schedule_->state()},
                     {"num_updates", state.updates}};
  Dict root{{"args", Value()},
            {"cfg", stored_config(options_.options)},
            {"model", state_dict(store, store.weights())},
            {"criterion", Value()},
            {"optimizer_history", make_list({history})},
            {"task_state", Dict()},
            {"extra_state", std::move(extra)},
            {text_key, text_}};
  if (optimizer) {
    const bool flattened =
        runtime_.dtype == at::kHalf && runtime_.keeps_master_weights && options_.flattens_state;
    root.set("last_optimizer_state", export_optimizer_state(*optimizer, store, rate(state), flattened));
  }
  return root;
}

}  // namespace ckpt::train
