#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ckpt/tensor.h"

namespace ckpt {

/// What fairseq 0.12 makes of a transformer's stored weight: the same under today's name, or three for a
/// fused attention projection, or none for the sinusoids that it once stored.
std::vector<std::pair<std::string, Tensor>> upgrade_fairseq_weight(std::string name, const Tensor& tensor);

}  // namespace ckpt
