#pragma once

#include "criteria/criterion.h"

namespace ckpt::train {

std::unique_ptr<Criterion> configure_cross_entropy(const OptionGroup& in);
std::unique_ptr<Criterion> configure_label_smoothing(const OptionGroup& in);
std::unique_ptr<Criterion> configure_adaptive_loss(const OptionGroup& in);
std::unique_ptr<Criterion> configure_masked_loss(const OptionGroup& in);

}  // namespace ckpt::train
