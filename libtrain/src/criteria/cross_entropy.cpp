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

  BatchLoss operator()(const Model& model, const Batch& batch, Mode mode) const override {
    const at::Tensor scored = to_tensor(scored_positions(batch.target), model.device());
    const at::Tensor features = model.features(batch, mode).flatten(0, 1).index_select(0, scored);
    const at::Tensor targets = to_tensor(batch.target.tokens, model.device()).index_select(0, scored);

    const auto [loss, nll] = model.output().loss(features, targets, options_.smoothing);
    const auto tokens = static_cast<double>(batch.target_tokens);
    const auto sentences = static_cast<double>(batch.target.rows);
    BatchLoss result{loss,
                     nll,
                     {},
                     {.sample_size = options_.averages_sentences ? sentences : tokens,
                      .tokens = tokens,
                      .sentences = sentences,
                      .scored = static_cast<double>(targets.size(0))}};
    if (options_.reports_accuracy) {
      const at::NoGradGuard no_gradients;
      result.correct = model.output().log_probs(features).argmax(1).eq(targets).sum();
    }
    return result;
  }

 private:
  std::vector<std::int64_t> scored_positions(const TokenMatrix& target) const {
    std::vector<std::int64_t> positions;
    for (std::int64_t index = 0; index < std::ssize(target.tokens); ++index)
      if (target.tokens[index] != pad_token && index % target.columns >= options_.ignored_prefix)
        positions.push_back(index);
    return positions;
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
