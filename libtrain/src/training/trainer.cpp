#include "training/trainer.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "ckpt/text.h"
#include "host/messages.h"
#include "training/divergence.h"
#include "training/memory_metrics.h"

namespace ckpt::train {
namespace {

bool is_due(std::int64_t count, std::int64_t interval) { return interval > 0 && count % interval == 0; }

bool has_reached(std::int64_t count, std::int64_t limit) { return limit > 0 && count >= limit; }

}  // namespace

TrainResult Trainer::run(Host& host) {
  host_ = &host;
  host.on_training_start();
  while (!stop_reason_) run_epoch();
  group_.finish();
  saver_.finish();
  note("stopped after {}: {}", format_count(state_.updates, "update"), *stop_reason_);
  return {.status = signal_ > 0 ? 128 + *signal_ : 0,
          .updates = state_.updates,
          .best_score = state_.best_score,
          .stop_reason = *stop_reason_,
          .is_interrupted = signal_.has_value()};
}

void Trainer::run_epoch() {
  const OptimizationOptions& limits = options_.optimization;
  if (has_reached(state_.epoch - 1, limits.max_epoch) || has_reached(state_.updates, limits.max_update)) {
    stop_reason_ = "the checkpoint has already reached --max-epoch or --max-update, so nothing was trained";
    return;
  }
  PassOptions pass = options_.training_pass(seed_, state_.epoch);
  pass.rank = group_.rank();
  pass.ranks = group_.size();
  // Before, so that the cause is named, and after, since the files may change while they are opened.
  watch_.check();
  const auto batches = open_batches(task_.load(options_.training_request(state_)), pass);
  watch_.check();
  batches->resume(state_.bookmark);
  if (batches->done()) {
    // Old releases of fairseq store a finished epoch as its last position.
    note("epoch {} has {}, and the checkpoint is past them; going on with the next", state_.epoch,
         format_count(batches->size()) + " batches");
    ++state_.epoch;
    state_.bookmark = {};
    return;
  }

  start_progress(*batches);
  while (!batches->done() && !stop_reason_) {
    const bool updated = update(*batches);
    if (take_stock(updated, batches->done()) && !batches->done()) start_progress(*batches);
  }
}

void Trainer::start_progress(const BatchStream& batches) {
  const OptimizationOptions& limits = options_.optimization;
  std::int64_t end = batches.size();
  if (limits.max_update > 0 && limits.max_update - state_.updates < end)
    end = std::min(end, batches.position() +
                            (limits.max_update - state_.updates) * limits.batches_per_update(state_.epoch));
  log_.start_progress(fmt::format("epoch {}", state_.epoch), batches.position(), end);
}

bool Trainer::update(BatchStream& batches) {
  const Stopwatch stopwatch;
  std::vector<Batch> own;
  while (std::ssize(own) < options_.optimization.batches_per_update(state_.epoch) && !batches.done())
    own.push_back(batches.next());
  const SummedGradients gradients = learner_.forward_backward(own, state_, [this] { return own_status(); });
  agreed_status_ = gradients.status;
  saver_.release_tensors();
  std::optional<Tally> tally;
  try {
    tally = learner_.step(gradients, state_);
  } catch (const Diverged& error) {
    throw explain_divergence(error,
                             {state_.updates + 1, state_.epoch, batches.position(), own, gradients.tally.loss,
                              learner_.starting_weights()},
                             learner_.model().parameters());
  }
  state_.bookmark = batches.bookmark();
  state_.seconds = earlier_seconds_ + stopwatch_.seconds();
  if (!tally) {
    note("gradients overflowed, so a step was skipped; the loss scale is now {}", *learner_.loss_scale());
    return false;
  }

  ++state_.updates;
  tally->seconds = stopwatch.seconds();
  recent_ += *tally;
  epoch_ += *tally;
  log_.show_progress(batches.position(), describe(epoch_));
  if (is_due(state_.updates, options_.log_interval)) write_log("update", std::exchange(recent_, {}));
  return true;
}

Metrics Trainer::describe(const Tally& tally) const {
  Metrics metrics{{"epoch", static_cast<double>(state_.epoch)},
                  {"num_updates", static_cast<double>(state_.updates)}};
  std::ranges::copy(tally.metrics(), std::back_inserter(metrics));
  metrics.push_back({"lr", learner_.rate(state_)});
  if (const auto scale = learner_.loss_scale()) metrics.push_back({"loss_scale", *scale});
  metrics.push_back({"wall", state_.seconds});
  return metrics;
}

void Trainer::write_log(std::string kind, const Tally& tally) {
  log_.write({std::move(kind), "", with_memory(describe(tally), learner_.model().device())});
}

bool Trainer::take_stock(bool updated, bool ends_epoch) {
  const EpochOptions& epochs = options_.epochs;
  const SaveOptions& saving = options_.saving;
  const bool may_validate = state_.updates >= epochs.first_validation;
  const bool interval_save = updated && may_validate && is_due(state_.updates, saving.update_interval);
  std::optional<int> signal = adopt(agreed_status_ ? *agreed_status_ : own_status());
  stop_reason_ = limit_reached(ends_epoch);
  if ((ends_epoch || stop_reason_) && epoch_.steps > 0) write_log("epoch", std::exchange(epoch_, {}));

  SavePoint point{state_.epoch, state_.updates, ends_epoch};
  const bool validates =
      validator_ && may_validate &&
      (stop_reason_ || interval_save || (updated && is_due(state_.updates, epochs.validation_updates)) ||
       (ends_epoch && is_due(state_.epoch, epochs.validation_epochs)));
  if (validates) {
    learner_.check_finite(state_);
    validate(point);
    if (const auto later = agree_on_time_and_stop()) signal = later;
  }

  if (ends_epoch) {
    // Before saving, so that a resumed run has the rate of an unbroken one.
    if (point.score) learner_.schedule().observe(*point.score, state_.updates);
    ++state_.epoch;
    state_.bookmark = {};
    if (learner_.rate(state_) <= options_.optimization.min_rate)
      stop_reason_ = "the learning rate fell to --stop-min-lr";
  }
  if (!stop_reason_ && signal) {
    signal_ = signal;
    stop_reason_ =
        *signal ? fmt::format("signal {} ({})", *signal, strsignal(*signal)) : "the host asked for it";
    point.is_interrupted = true;
  }

  const bool saves =
      stop_reason_ || interval_save || (ends_epoch && is_due(point.epoch, saving.epoch_interval));
  if (saves && !validates) learner_.check_finite(state_);
  // Only a score that is saved can be the best, or checkpoint_best.pt would never be written again.
  if (saves && point.score) {
    point.is_best = !state_.best_saved_score || !saving.is_better(*state_.best_saved_score, *point.score);
    if (point.is_best) state_.best_saved_score = point.score;
  }
  if (saves && !saving.disabled) save(point);
  return validates;
}

RankStatus Trainer::own_status() const {
  return {earlier_seconds_ + stopwatch_.seconds(), host_->should_stop() ? host_->stop_signal() : -1.0};
}

std::optional<int> Trainer::adopt(const RankStatus& status) {
  state_.seconds = status.seconds;
  return status.signal < 0 ? std::nullopt : std::optional(static_cast<int>(status.signal));
}

std::optional<int> Trainer::agree_on_time_and_stop() {
  RankStatus status = own_status();
  group_.keep_largest({&status.seconds, &status.signal});
  return adopt(status);
}

void Trainer::save(const SavePoint& point) {
  saver_.finish();  // first, or two copies of a GPU's state would be in host memory at once
  const Value root = learner_.checkpoint(state_, point.score);
  if (group_.is_first()) saver_.start(root, point, learner_.model().device().is_cpu());
}

void Trainer::validate(SavePoint& point) {
  const Metrics metrics = validator_->run(
      learner_.model(), learner_.criterion(), log_,
      {{"epoch", static_cast<double>(state_.epoch)}, {"num_updates", static_cast<double>(state_.updates)}});
  // fairseq compares scores as it logs them, to three decimals.
  const double score = std::round(find_metric(metrics, options_.saving.metric).value() * 1000) / 1000;
  if (std::isfinite(score)) point.score = score;

  if (point.score && (!state_.best_score || options_.saving.is_better(score, *state_.best_score))) {
    state_.best_score = score;
    state_.stalled_validations = 0;
  } else if (has_reached(++state_.stalled_validations, options_.optimization.patience)) {
    stop_reason_ = fmt::format("no gain in {}", format_count(state_.stalled_validations, "validation"));
  }
}

std::optional<std::string> Trainer::limit_reached(bool ends_epoch) const {
  const OptimizationOptions& limits = options_.optimization;
  if (has_reached(state_.updates, limits.max_update)) return "reached --max-update";
  if (ends_epoch && has_reached(state_.epoch, limits.max_epoch)) return "reached --max-epoch";
  if (limits.max_hours > 0 && state_.seconds > limits.max_hours * 3600) return "reached --stop-time-hours";
  return std::nullopt;
}

}  // namespace ckpt::train
