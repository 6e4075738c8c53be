#include "optim/loss_scaler.h"

#include <fmt/format.h>

#include "optim/diverged.h"

namespace ckpt::train {

LossScaler::LossScaler(const LossScaleOptions& options, std::int64_t batches_per_update)
    : options_(options),
      window_(options.window.value_or(std::max<std::int64_t>(1, 16384 / batches_per_update))),
      scale_(options.initial) {}

void LossScaler::note_clean_update() {
  ++attempts_;
  if (++clean_streak_ % window_ != 0) return;
  scale_ *= 2;
  attempts_ = 0;
}

void LossScaler::note_overflow() {
  clean_streak_ = 0;
  if (static_cast<double>(++overflows_) < options_.tolerance * static_cast<double>(++attempts_)) return;
  scale_ = std::max(scale_ / 2, options_.floor.value_or(0));
  attempts_ = overflows_ = 0;
  if (scale_ <= options_.fatal)
    throw Diverged(fmt::format("gradients overflow even at a loss scale of {}", options_.fatal),
                   Hint{"lower --lr, set --clip-norm, or use --bf16"});
}

Dict LossScaler::counters() const {
  return {{"clean_streak", clean_streak_}, {"attempts", attempts_}, {"overflows", overflows_}};
}

void LossScaler::restore(double scale, const Value& counters) {
  scale_ = scale;
  clean_streak_ = counters["clean_streak"].integer().value_or(0);
  attempts_ = counters["attempts"].integer().value_or(0);
  overflows_ = counters["overflows"].integer().value_or(0);
}

}  // namespace ckpt::train
