#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ckpt/inspect.h"

namespace ckpt {

/// The statistics of many tensors in one parallel pass.
std::vector<std::optional<Statistics>> statistics_of(std::span<const Tensor* const> tensors,
                                                     Progress& progress);

}  // namespace ckpt
