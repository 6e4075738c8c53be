#pragma once

#include <optional>
#include <string>

#include "models/model.h"
#include "nn/layers.h"

namespace ckpt::train {

struct ClassifierOptions {
  OptionGroup in;
  Activation activation = activation_named(
      in.choice("pooler-activation-fn", "tanh", activation_names(), "in the classification head"));
  double dropout = in.real("pooler-dropout", 0, "in the classification head", fraction);
};

/// Also declares the options of fairseq's heads that are refused here.
ClassifierOptions read_classifier_options(const OptionGroup& in);

/// The classification head of RoBERTa and BART. It has no parameters unless the task has labels.
class Classifier {
 public:
  Classifier(ParameterStore& store, ClassifierOptions options, std::int64_t width,
             const ModelContext& context);

  bool has_head() const { return head_.has_value(); }
  /// From one row for each sample to [sample, score].
  at::Tensor operator()(const at::Tensor& summaries, Mode mode) const;
  /// Drops the stored heads of other tasks, and draws this one afresh if none fits.
  void upgrade(StoredWeights& weights) const;

 private:
  struct Head {
    Linear dense;
    Linear output;
  };

  std::string prefix() const;
  void drop_other_heads(StoredWeights& weights) const;
  void draw_head(StoredWeights& weights) const;

  const ParameterStore& store_;
  ClassifierOptions options_;
  bool will_train_;
  std::string name_;
  std::int64_t outputs_ = 0;
  std::optional<Head> head_;
};

}  // namespace ckpt::train
