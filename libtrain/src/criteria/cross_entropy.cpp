#include "criteria/cross_entropy.h"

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

  void prepare(const Task& /*task*/, const Model& /*model*/) override {}

  BatchLoss operator()(const Model& model, const Batch& batch, Mode mode) const override {
    const auto [rows, wanted] = scored_tokens(batch.target);
    at::Tensor features = model.features(batch, mode);
    if (std::ssize(rows) < features.size(0))
      features = features.index_select(0, to_tensor(rows, model.device()));
    const at::Tensor targets = to_tensor(wanted, model.device());

    const auto [loss, nll] = model.output().loss(features, targets, options_.smoothing);
    const auto tokens = static_cast<double>(batch.target_tokens);
    const auto sentences = static_cast<double>(batch.target.rows);
    BatchLoss result{loss,
                     nll,
                     {},
                     {.sample_size = options_.averages_sentences ? sentences : tokens,
                      .tokens = tokens,
                      .sentences = sentences,
                      .predicted_tokens = tokens,
                      .scored = static_cast<double>(targets.size(0))}};
    if (options_.reports_accuracy) {
      const at::NoGradGuard no_gradients;
      result.correct = model.output().log_probs(features).argmax(1).eq(targets).sum();
    }
    return result;
  }

 private:
  struct Scored {
    /// Among the tokens that are not padding.
    std::vector<std::int64_t> rows;
    std::vector<std::int64_t> tokens;
  };

  Scored scored_tokens(const TokenMatrix& target) const {
    Scored scored;
    std::int64_t row = 0;
    for (const std::int64_t position : real_positions(target)) {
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

}  // namespace ckpt::train
