#pragma once

#include "criteria/criterion.h"

namespace ckpt::train {

/// Cross entropy over classes, or the squared error of a regression.
std::unique_ptr<Criterion> configure_prediction_loss(const OptionGroup& in);
/// Cross entropy over the scores of a sample's choices.
std::unique_ptr<Criterion> configure_ranking_loss(const OptionGroup& in);

/// The logits of each sample's classes or choices, or the values of its regression, as [sample, score] in
/// fp32.
at::Tensor label_scores(const Model& model, const Batch& batch, Mode mode);

}  // namespace ckpt::train
