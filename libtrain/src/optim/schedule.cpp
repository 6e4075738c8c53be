#include "optim/schedule.h"

#include <cmath>
#include <numbers>

#include "ckpt/error.h"
#include "options/alternatives.h"

namespace ckpt::train {
namespace {

double only_rate(const ScheduleContext& context) {
  if (context.rates.size() > 1) throw Error("a list in --lr needs --lr-scheduler fixed");
  return context.rates.front();
}

double warmup_length(const OptionGroup& in, std::int64_t fallback = 0) {
  return static_cast<double>(
      in.integer("warmup-updates", fallback, "updates in which the rate rises", at_least(0)));
}

double shrink_factor(const OptionGroup& in, std::string_view help) {
  return in.real("lr-shrink", 0.1, help, at_least(0));
}

/// A straight rise from a first rate to the peak.
struct Warmup {
  OptionGroup in;
  std::int64_t default_length = 0;
  double length = warmup_length(in, default_length);
  double first_rate = in.real("warmup-init-lr", -1, "the rate at which warm-up starts; -1 for the lowest");

  double rate(double updates, double floor, double peak) const {
    return std::lerp(first_rate < 0 ? floor : first_rate, peak, updates / length);
  }
};

class InverseSqrt : public Schedule {
 public:
  struct Settings {
    OptionGroup in;
    Warmup warmup{in, 4000};
  };

  InverseSqrt(const Settings& settings, const ScheduleContext& context)
      : warmup_(settings.warmup), peak_(only_rate(context)) {
    if (warmup_.length == 0) throw Error("--lr-scheduler inverse_sqrt needs --warmup-updates of at least 1");
  }

  double rate(std::int64_t updates, std::int64_t) const override {
    const auto done = static_cast<double>(updates);
    return done < warmup_.length ? warmup_.rate(done, 0, peak_) : peak_ * std::sqrt(warmup_.length / done);
  }

 private:
  Warmup warmup_;
  double peak_;
};

class Cosine : public Schedule {
 public:
  struct Settings {
    OptionGroup in;
    Warmup warmup{in};
    std::optional<double> old_peak =
        in.real("max-lr", "fairseq 0.9's peak; --lr is then the floor", at_least(0));
    // Beside --max-lr, --min-lr has its old meaning of --stop-min-lr.
    double floor = old_peak ? 0 : in.real("min-lr", 0, "the rate at the end of a cycle", at_least(0));
    double period = in.real("lr-period-updates", -1, "the first cycle's length; -1 for up to --max-update");
    double growth = in.real("t-mult", 1, "each cycle is this many times as long as the last", at_least(1));
    double shrink = shrink_factor(in, "scales each cycle's rates against the last one's");
  };

  Cosine(const Settings& settings, const ScheduleContext& context)
      : settings_(settings),
        peak_(settings.old_peak.value_or(only_rate(context))),
        floor_(settings.old_peak ? only_rate(context) : settings.floor),
        period_(settings.period > 0 ? settings.period
                                    : static_cast<double>(context.max_update) - settings.warmup.length) {
    if (period_ < 1)
      throw Error("--lr-scheduler cosine needs --lr-period-updates, or --max-update beyond the warm-up");
    if (peak_ <= floor_) throw Error("--lr-scheduler cosine needs --lr to be above --min-lr");
  }

  double rate(std::int64_t updates, std::int64_t) const override {
    double elapsed = static_cast<double>(updates) - settings_.warmup.length;
    if (elapsed < 0) return settings_.warmup.rate(static_cast<double>(updates), floor_, peak_);
    double scale = 1;
    double period = period_;
    while (elapsed >= period) {
      elapsed -= period;
      period *= settings_.growth;
      scale *= settings_.shrink;
    }
    return scale * std::lerp(floor_, peak_, (1 + std::cos(std::numbers::pi * elapsed / period)) / 2);
  }

 private:
  Settings settings_;
  double peak_;
  double floor_;
  double period_;
};

class PolynomialDecay : public Schedule {
 public:
  struct Settings {
    OptionGroup in;
    double warmup = warmup_length(in);
    std::optional<double> total =
        in.real("total-num-update", "where the decay ends (default: --max-update)", at_least(1));
    double last_rate = in.real("end-learning-rate", 0, "the rate from then on", at_least(0));
    double power = in.real("power", 1, "1 decays in a straight line", at_least(0));
  };

  PolynomialDecay(const Settings& settings, const ScheduleContext& context)
      : settings_(settings), peak_(only_rate(context)), total_(settings.total.value_or(context.max_update)) {
    if (total_ <= 0) throw Error("--lr-scheduler polynomial_decay needs --total-num-update or --max-update");
  }

  double rate(std::int64_t updates, std::int64_t) const override {
    const auto done = static_cast<double>(updates);
    if (settings_.warmup > 0 && done <= settings_.warmup) return peak_ * done / settings_.warmup;
    if (done >= total_) return settings_.last_rate;
    return std::lerp(settings_.last_rate, peak_,
                     std::pow((total_ - done) / (total_ - settings_.warmup), settings_.power));
  }

 private:
  Settings settings_;
  double peak_;
  double total_;
};

class Fixed : public Schedule {
 public:
  struct Settings {
    OptionGroup in;
    double warmup = warmup_length(in);
    std::optional<std::int64_t> anneal_from =
        in.integer("force-anneal|fa", "the epoch from which the rate shrinks");
    double shrink = shrink_factor(in, "scales the rate in each epoch from --force-anneal on");
  };

  Fixed(Settings settings, const ScheduleContext& context)
      : settings_(std::move(settings)), rates_(context.rates) {}

  double rate(std::int64_t updates, std::int64_t epoch) const override {
    const double warmed = std::min(1.0, static_cast<double>(updates + 1) / std::max(settings_.warmup, 1.0));
    if (settings_.anneal_from && epoch >= *settings_.anneal_from)
      return warmed * rates_.back() * std::pow(settings_.shrink, epoch + 1 - *settings_.anneal_from);
    return warmed * rates_[std::min(epoch, std::ssize(rates_)) - 1];
  }

  Dict state() const override { return {{"lr", rates_.front()}}; }

 private:
  Settings settings_;
  std::vector<double> rates_;
};

class ReduceOnPlateau : public Schedule {
 public:
  struct Settings {
    OptionGroup in;
    Warmup warmup{in};
    double shrink = shrink_factor(in, "scales the rate when the validation score stalls");
    double threshold = in.real("lr-threshold", 1e-4, "the relative gain that counts as progress", fraction);
    std::int64_t patience = in.integer("lr-patience", 0, "epochs without progress to sit out", at_least(0));
  };

  ReduceOnPlateau(Settings settings, const ScheduleContext& context)
      : settings_(std::move(settings)),
        sign_(context.maximizes_score ? 1 : -1),
        peak_(only_rate(context)),
        rate_(peak_),
        best_(-sign_ * HUGE_VAL) {}

  double rate(std::int64_t updates, std::int64_t) const override {
    return is_warming(updates) ? settings_.warmup.rate(static_cast<double>(updates), 0, peak_) : rate_;
  }

  void observe(double score, std::int64_t updates) override {
    constexpr double smallest_change = 1e-8;
    ++epochs_;
    if (is_warming(updates)) return;
    if (sign_ * score > sign_ * best_ * (1 + sign_ * settings_.threshold)) {
      best_ = score;
      stalled_epochs_ = 0;
    } else if (++stalled_epochs_ > settings_.patience) {
      if (rate_ - rate_ * settings_.shrink > smallest_change) rate_ *= settings_.shrink;
      stalled_epochs_ = 0;
    }
  }

  Dict state() const override {
    return {{"best", best_}, {"last_epoch", epochs_}, {"num_bad_epochs", stalled_epochs_}};
  }

  void restore(const Value& state, double rate) override {
    best_ = state["best"].number().value_or(best_);
    epochs_ = state["last_epoch"].integer().value_or(0);
    stalled_epochs_ = state["num_bad_epochs"].integer().value_or(0);
    // Until a score has been seen, the stored rate is that of the warm-up.
    if (std::isfinite(best_)) rate_ = rate;
  }

 private:
  bool is_warming(std::int64_t updates) const {
    return settings_.warmup.length > 0 && static_cast<double>(updates) <= settings_.warmup.length;
  }

  Settings settings_;
  double sign_;
  double peak_;
  double rate_;
  double best_;
  std::int64_t epochs_ = 0;
  std::int64_t stalled_epochs_ = 0;
};

template <typename Kind>
ScheduleFactory schedule_factory(const OptionGroup& in) {
  return [settings = typename Kind::Settings{in}](const ScheduleContext& context) {
    return std::make_unique<Kind>(settings, context);
  };
}

}  // namespace

ScheduleFactory configure_schedule(Options& options) {
  return choose<ScheduleFactory>({options, "lr_scheduler", "Optimisation"}, "lr-scheduler", "fixed",
                                 "how the learning rate changes",
                                 {{"fixed", schedule_factory<Fixed>},
                                  {"inverse_sqrt", schedule_factory<InverseSqrt>},
                                  {"cosine", schedule_factory<Cosine>},
                                  {"polynomial_decay", schedule_factory<PolynomialDecay>},
                                  {"reduce_lr_on_plateau", schedule_factory<ReduceOnPlateau>}});
}

}  // namespace ckpt::train
