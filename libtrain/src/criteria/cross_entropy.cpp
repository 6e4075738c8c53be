#include "criteria/cross_entropy.h"

#include <ATen/TensorOperators.h>

#include "ckpt/error.h"

namespace ckpt::train {
namespace {

struct CrossEntropyOptions {
  std::string class_name;
  bool averages_sentences = false;
  double smoothing = 0;
  bool reports_accuracy = false;
  std::int64_t ignored_prefix = 0;
};

class CrossEntropy : public Criterion {
 public:
  explicit CrossEntropy(CrossEntropyOptions options) : options_(std::move(options)) {}

  std::string class_name() const override { return options_.class_name; }
  bool reports_accuracy() const override { return options_.reports_accuracy; }

  void prepare(const Task& task, const Model& model) override {
    require_goal(task, {Goal::translation, Goal::next_tokens});
    if (options_.smoothing > 0 && model.output().is_adaptive())
      throw Error("an adaptive softmax cannot smooth labels; give --criterion adaptive_loss");
  }

  BatchLoss operator()(const Model& model, const Batch& batch, Mode mode) const override {
    if (!batch.directions.empty()) return sum_over_directions(model, batch, mode);
    const auto [rows, targets] = scored_tokens(batch.target);
    at::Tensor features = model.features(batch, mode);
    if (std::ssize(rows) < features.size(0))
      features = features.index_select(0, to_tensor(rows, model.device()));

    const auto [loss, nll] = model.output_for(batch).loss(features, targets, options_.smoothing, mode);
    const auto tokens = static_cast<double>(batch.target_tokens);
    const auto sentences = static_cast<double>(batch.target.rows);
    BatchLoss result{.loss = loss,
                     .nll = nll.sum(),
                     .counts = {.sample_size = options_.averages_sentences ? sentences : tokens,
                                .tokens = tokens,
                                .sentences = sentences,
                                .predicted_tokens = tokens,
                                .scored = static_cast<double>(targets.size())}};
    if (options_.reports_accuracy) {
      const at::NoGradGuard no_gradients;
      result.correct =
          model.output_for(batch).logits(features).argmax(1).eq(to_tensor(targets, model.device())).sum();
    }
    return result;
  }

 private:
  struct Scored {
    /// Among the tokens that are not padding.
    std::vector<std::int64_t> rows;
    std::vector<std::int64_t> tokens;
  };

  BatchLoss sum_over_directions(const Model& model, const Batch& batch, Mode mode) const {
    BatchLoss sum = (*this)(model, batch.directions.front(), mode);
    for (const Batch& direction : std::span(batch.directions).subspan(1)) {
      const BatchLoss own = (*this)(model, direction, mode);
      sum.loss = sum.loss + own.loss;
      sum.nll = sum.nll + own.nll;
      if (own.correct.defined()) sum.correct = sum.correct + own.correct;
      sum.counts += own.counts;
    }
    return sum;
  }

  Scored scored_tokens(const TokenMatrix& target) const {
    Scored scored;
    std::int64_t row = 0;
    for (std::int64_t position = 0; position < std::ssize(target.tokens); ++position) {
      if (target.tokens[position] == pad_token) continue;
      if (position % target.columns >= options_.ignored_prefix) {
        scored.rows.push_back(row);
        scored.tokens.push_back(target.tokens[position]);
      }
      ++row;
    }
    return scored;
  }

  CrossEntropyOptions options_;
};

/// The same sums, as the adaptive output layer works them out.
class AdaptiveLoss : public CrossEntropy {
 public:
  using CrossEntropy::CrossEntropy;

  void prepare(const Task& task, const Model& model) override {
    CrossEntropy::prepare(task, model);
    if (!model.output().is_adaptive())
      throw Error("--criterion adaptive_loss needs --adaptive-softmax-cutoff");
  }
};

/// The same over the masked tokens, while speed and batch size count all that were read.
class MaskedLoss : public CrossEntropy {
 public:
  using CrossEntropy::CrossEntropy;

  void prepare(const Task& task, const Model& /*model*/) override {
    require_goal(task, {Goal::masked_tokens});
  }

  BatchLoss operator()(const Model& model, const Batch& batch, Mode mode) const override {
    BatchLoss result = CrossEntropy::operator()(model, batch, mode);
    result.counts.tokens = static_cast<double>(batch.source.real_tokens());
    return result;
  }
};

bool averages_sentences(const OptionGroup& in) {
  return in.flag("sentence-avg", "average the loss over sentences, not tokens");
}

}  // namespace

std::unique_ptr<Criterion> configure_cross_entropy(const OptionGroup& in) {
  return std::make_unique<CrossEntropy>(CrossEntropyOptions{"CrossEntropyCriterion", averages_sentences(in)});
}

std::unique_ptr<Criterion> configure_label_smoothing(const OptionGroup& in) {
  return std::make_unique<CrossEntropy>(CrossEntropyOptions{
      "LabelSmoothedCrossEntropyCriterion", averages_sentences(in),
      in.real("label-smoothing", 0, "the probability spread over the wrong symbols", fraction),
      in.flag("report-accuracy", "also report the share of tokens predicted rightly"),
      in.integer("ignore-prefix-size", 0, "leave each target's first tokens out of the loss", at_least(0))});
}

std::unique_ptr<Criterion> configure_adaptive_loss(const OptionGroup& in) {
  // fairseq refuses to build this criterion for its default backend.
  in.record("ddp_backend", "legacy_ddp");
  return std::make_unique<AdaptiveLoss>(CrossEntropyOptions{"AdaptiveLoss", averages_sentences(in)});
}

std::unique_ptr<Criterion> configure_masked_loss(const OptionGroup& in) {
  in.record("tpu", false);
  return std::make_unique<MaskedLoss>(CrossEntropyOptions{"MaskedLmLoss"});
}

}  // namespace ckpt::train
