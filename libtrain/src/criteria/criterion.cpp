#include "criteria/criterion.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "criteria/cross_entropy.h"
#include "criteria/labels.h"
#include "options/alternatives.h"

namespace ckpt::train {
namespace {

/// The tasks that have a criterion of the same name, and can have no other.
bool has_own_criterion(std::string_view task) {
  return task == "masked_lm" || task == "sentence_prediction" || task == "sentence_ranking";
}

}  // namespace

Tally BatchLoss::tally() const {
  Tally result = counts;
  result.loss = loss.item<double>();
  result.nll = nll.item<double>();
  if (correct.defined()) result.correct = correct.item<double>();
  return result;
}

void require_goal(const Task& task, std::initializer_list<Goal> goals) {
  if (std::ranges::count(goals, task.goal())) return;
  const char* const suited = task.goal() == Goal::masked_tokens ? "masked_lm"
                             : task.goal() == Goal::labels      ? "sentence_prediction"
                             : task.goal() == Goal::ranking     ? "sentence_ranking"
                                                                : "cross_entropy";
  throw Error(fmt::format("the criterion does not suit this task; give --criterion {}", suited));
}

std::unique_ptr<Criterion> configure_criterion(Options& options) {
  const std::string task(Value(options.settings("task"))["_name"].text().value_or(""));
  // The criterion that a checkpoint was trained with says nothing about another task's.
  const bool is_new_task = Value(options.stored().values)["task"].text().value_or(task) != task;
  const OptionGroup in(options, "criterion", "Loss");
  return choose<std::unique_ptr<Criterion>>(
      is_new_task && has_own_criterion(task) ? in.inheriting(Inheritance::never) : in, "criterion",
      has_own_criterion(task) ? task : "cross_entropy",
      "the loss; the last three go with the tasks of their names",
      {{"cross_entropy", configure_cross_entropy},
       {"label_smoothed_cross_entropy", configure_label_smoothing},
       {"adaptive_loss", configure_adaptive_loss},
       {"masked_lm", configure_masked_loss},
       {"sentence_prediction", configure_prediction_loss},
       {"sentence_ranking", configure_ranking_loss}});
}

}  // namespace ckpt::train
