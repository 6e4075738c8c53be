#include "optim/optimizer.h"

#include <cmath>

#include "ckpt/error.h"
#include "optim/rules.h"
#include "options/alternatives.h"

namespace ckpt::train {
namespace {

double weight_decay(const OptionGroup& in) {
  return in.real("weight-decay|wd", 0, "shrinks every weight by this times the learning rate", at_least(0));
}

double momentum(const OptionGroup& in, double fallback) {
  return in.real("momentum", fallback, "the share of the velocity that each update keeps", fraction);
}

/// fairseq's Adam: weight decay is decoupled, and epsilon is added before the bias is corrected.
class Adam : public Optimizer {
 public:
  explicit Adam(const OptionGroup& in)
      : betas_(in.reals("adam-betas", "(0.9, 0.999)", "the decay of the two moments", fraction)),
        epsilon_(in.real("adam-eps", 1e-8, "added to the root of the second moment", at_least(0))),
        decay_(weight_decay(in)) {
    if (betas_.size() != 2 || betas_[0] == 1 || betas_[1] == 1)
      throw Error("--adam-betas: expected two numbers below 1, such as '(0.9, 0.98)'");
    in.without_effect({"use-old-adam"}, Arity::none);
    in.unsupported({"fp16-adam-stats"}, false);
  }

  std::string name() const override { return "adam"; }
  std::string class_name() const override { return "FairseqAdam"; }
  std::vector<std::string> moment_names() const override { return {"exp_avg", "exp_avg_sq"}; }

  void update(const UpdateSlice& slice, double rate) const override {
    step_adam(slice, decay_ * rate, step_at(slice.step, rate));
  }

  bool update_in_one_pass(const UpdateSlice& slice, const at::Tensor& rounded, double rate) const override {
    cuda::step_adam(slice, rounded, decay_ * rate, step_at(slice.step, rate));
    return true;
  }

  Dict group() const override {
    return {{"betas", make_tuple({betas_[0], betas_[1]})},
            {"eps", epsilon_},
            {"weight_decay", decay_},
            {"amsgrad", false}};
  }

 private:
  kernels::AdamStep step_at(std::int64_t step, double rate) const {
    const double correction = std::sqrt(1 - std::pow(betas_[1], step)) / (1 - std::pow(betas_[0], step));
    return {.mean_share = static_cast<float>(1 - betas_[0]),
            .square_share = static_cast<float>(1 - betas_[1]),
            .epsilon = static_cast<float>(epsilon_),
            .rate = static_cast<float>(rate * correction)};
  }

  std::vector<double> betas_;
  double epsilon_;
  double decay_;
};

/// fairseq's Nesterov momentum, whose velocity includes the learning rate and is rescaled when that changes.
class Nag : public Optimizer {
 public:
  explicit Nag(const OptionGroup& in) : momentum_(momentum(in, 0.99)), decay_(weight_decay(in)) {}

  std::string name() const override { return "nag"; }
  std::string class_name() const override { return "FairseqNAG"; }
  std::vector<std::string> moment_names() const override { return {"momentum_buffer"}; }

  void update(const UpdateSlice& slice, double rate) const override {
    const double carried = momentum_ * (previous_rate_ > 0 ? rate / previous_rate_ : rate);
    step_nag(slice, decay_ * rate,
             {static_cast<float>(momentum_), static_cast<float>(carried), static_cast<float>(rate)});
  }

  void finish_update(double rate) override { previous_rate_ = rate; }

  Dict group() const override {
    return {{"lr_old", previous_rate_}, {"momentum", momentum_}, {"weight_decay", decay_}};
  }
  void restore(const Value& group) override { previous_rate_ = group["lr_old"].number().value_or(0); }

 private:
  double momentum_;
  double decay_;
  double previous_rate_ = 0;
};

/// torch.optim.SGD.
class Sgd : public Optimizer {
 public:
  explicit Sgd(const OptionGroup& in) : momentum_(momentum(in, 0)), decay_(weight_decay(in)) {}

  std::string name() const override { return "sgd"; }
  std::string class_name() const override { return "SGD"; }
  std::vector<std::string> moment_names() const override {
    return std::vector<std::string>(momentum_ > 0 ? 1 : 0, "momentum_buffer");
  }

  void update(const UpdateSlice& slice, double rate) const override {
    slice.gradient.mul_(slice.gradient_factor);
    if (decay_ != 0) slice.gradient.add_(slice.weights, decay_);
    slice.weights.add_(momentum_ > 0 ? slice.moments[0].mul_(momentum_).add_(slice.gradient) : slice.gradient,
                       -rate);
  }

  Dict group() const override {
    return {{"momentum", momentum_}, {"dampening", 0}, {"weight_decay", decay_}, {"nesterov", false}};
  }

 private:
  double momentum_;
  double decay_;
};

template <typename Kind>
std::unique_ptr<Optimizer> make_optimizer(const OptionGroup& in) {
  return std::make_unique<Kind>(in);
}

}  // namespace

std::unique_ptr<Optimizer> configure_optimizer(Options& options) {
  return choose<std::unique_ptr<Optimizer>>(
      {options, "optimizer", "Optimisation"}, "optimizer", "nag", "the update rule",
      {{"adam", make_optimizer<Adam>}, {"nag", make_optimizer<Nag>}, {"sgd", make_optimizer<Sgd>}});
}

std::string optimizer_of(const Value& group) {
  const auto has = [&](std::string_view key) { return !group[key].is_none(); };
  if (has("betas") &&
      (has("amsgrad") || has("eps_inside_sqrt") || has("max_grad_norm") || has("bias_correction")))
    return "adam";
  if (has("lr_old")) return "nag";
  return has("dampening") ? "sgd" : "";
}

}  // namespace ckpt::train
