#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "layout/framework.h"

namespace ckpt {

/// Of names with equal values: which can share their bytes with another, because the checkpoint's usual
/// loader then gives the same model and trains it alike. One that must be stored may be among them.
std::vector<bool> may_share_bytes(const Checkpoint& checkpoint, const Framework& framework,
                                  std::span<const std::string_view> names);

/// Of tied names: which the framework's loader restores from another one of them.
std::vector<bool> restored_by_loader(const Checkpoint& checkpoint, const Framework& framework,
                                     std::span<const std::string_view> names);

}  // namespace ckpt
