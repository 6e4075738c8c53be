#include "criteria/labels.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include "nn/recompute.h"

namespace ckpt::train {
namespace {

/// As [sample, value].
at::Tensor labels_of(const Batch& batch, at::Device device) {
  std::vector<float> values;
  for (const Sample& sample : batch.samples)
    values.insert(values.end(), sample.label.begin(), sample.label.end());
  const at::Tensor labels = at::tensor(values).view({std::ssize(batch.samples), -1});
  return upload(labels, device);
}

Tally count(const Batch& batch, std::int64_t predictions) {
  // As in fairseq, a ranking counts the tokens of its first choice only.
  const std::int64_t tokens = (batch.choices.empty() ? batch.source : batch.choices.front()).real_tokens();
  return {.sample_size = static_cast<double>(predictions),
          .tokens = static_cast<double>(tokens),
          .sentences = static_cast<double>(batch.samples.size()),
          .scored = static_cast<double>(predictions)};
}

BatchLoss choice_loss(const at::Tensor& logits, const Batch& batch) {
  const at::Tensor wanted = labels_of(batch, logits.device()).to(at::kLong);
  const at::Tensor loss = -logits.log_softmax(1).gather(1, wanted).sum();
  return {loss, loss.detach(), logits.argmax(1, true).eq(wanted).sum(), count(batch, logits.size(0))};
}

class PredictionLoss : public Criterion {
 public:
  explicit PredictionLoss(bool is_regression) : is_regression_(is_regression) {}

  std::string class_name() const override { return "SentencePredictionCriterion"; }
  bool reports_accuracy() const override { return !is_regression_; }

  void prepare(const Task& task, const Model& /*model*/) override {
    require_goal(task, {Goal::labels});
    is_regression_ = task.labels().is_regression;
  }

  BatchLoss operator()(const Model& model, const Batch& batch, Mode mode) const override {
    const at::Tensor scores = label_scores(model, batch, mode);
    if (!is_regression_) return choice_loss(scores, batch);
    const at::Tensor loss = (scores - labels_of(batch, scores.device())).square().sum();
    return {loss, loss.detach(), {}, count(batch, scores.numel())};
  }

 private:
  bool is_regression_;
};

class RankingLoss : public Criterion {
 public:
  explicit RankingLoss(bool recomputes) : recomputes_(recomputes) {}

  std::string class_name() const override { return "SentenceRankingCriterion"; }
  bool reports_accuracy() const override { return true; }

  void prepare(const Task& task, const Model& /*model*/) override {
    require_goal(task, {Goal::ranking});
    choices_ = task.labels().count;
  }

  BatchLoss operator()(const Model& model, const Batch& batch, Mode mode) const override {
    if (!recomputes_ || !at::GradMode::is_enabled())
      return choice_loss(label_scores(model, batch, mode), batch);

    // The loss needs every score, but a choice's gradient needs only the loss's slope for its own score.
    std::vector<RandomState> states;
    std::vector<at::Tensor> scores;
    for (const TokenMatrix& choice : batch.choices) {
      const at::AutoGradMode keeps_graph(&choice == &batch.choices.back());
      states.emplace_back(model.device());
      scores.push_back(model.classify(choice, mode).to(at::kFloat));
    }
    const at::Tensor logits = at::cat(scores, 1);
    BatchLoss result = choice_loss(logits, batch);
    const at::Tensor wanted = labels_of(batch, logits.device());
    const at::Tensor probabilities = logits.detach().softmax(1);
    for (std::int64_t index = 0; index + 1 < std::ssize(batch.choices); ++index) {
      const at::Tensor slope = probabilities.narrow(1, index, 1) - wanted.eq(index).to(at::kFloat);
      result.deferred.emplace_back(
          [&model, mode, slope, choice = batch.choices[index], state = states[index]] {
            return state.replay([&] { return (model.classify(choice, mode) * slope).sum(); });
          });
    }
    return result;
  }

  std::int64_t working_bytes(const Model& model, const BatchShape& shape,
                             std::int64_t element_bytes) const override {
    return model.working_bytes({shape.rows * (recomputes_ ? 1 : choices_), shape.padded}, element_bytes);
  }

 private:
  bool recomputes_;
  std::int64_t choices_ = 1;
};

}  // namespace

at::Tensor label_scores(const Model& model, const Batch& batch, Mode mode) {
  if (batch.choices.empty()) return model.classify(batch.source, mode).to(at::kFloat);
  std::vector<at::Tensor> scores;
  for (const TokenMatrix& choice : batch.choices) scores.push_back(model.classify(choice, mode));
  return at::cat(scores, 1).to(at::kFloat);
}

std::unique_ptr<Criterion> configure_prediction_loss(const OptionGroup& in) {
  // The task declares the flags that fairseq keeps here.
  const Value task = in.options().settings();
  for (const char* key : {"classification_head_name", "regression_target"})
    if (!task[key].is_none()) in.record(key, task[key]);
  in.stored_in("").unsupported({"report-mcc", "report-acc-and-f1", "report-pearson-and-spearman"}, false,
                               "`ckpt predict` writes the predictions");
  return std::make_unique<PredictionLoss>(task["regression_target"].boolean() == true);
}

std::unique_ptr<Criterion> configure_ranking_loss(const OptionGroup& in) {
  const OptionGroup this_run = in.inheriting(Inheritance::never);
  return std::make_unique<RankingLoss>(this_run.stored_in("").flag(
      "recompute-choices", "hold one choice's activations at a time, and run the others twice"));
}

}  // namespace ckpt::train
