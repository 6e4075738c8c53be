#include "criteria/criterion.h"

#include "criteria/cross_entropy.h"
#include "options/alternatives.h"

namespace ckpt::train {

Tally BatchLoss::tally() const {
  Tally result = counts;
  result.loss = loss.item<double>();
  result.nll = nll.item<double>();
  if (correct.defined()) result.correct = correct.item<double>();
  return result;
}

std::unique_ptr<Criterion> configure_criterion(Options& options) {
  return choose<std::unique_ptr<Criterion>>({options, "criterion", "Loss"}, "criterion", "cross_entropy",
                                            "the loss",
                                            {{"cross_entropy", configure_cross_entropy},
                                             {"label_smoothed_cross_entropy", configure_label_smoothing}});
}

}  // namespace ckpt::train
