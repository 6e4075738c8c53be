#pragma once

#include "analysis/survey.h"
#include "ckpt/diff.h"

namespace ckpt {

/// Fills in `settings` and `state`.
void compare_settings(const Survey& before, const Survey& after, Difference& difference);

}  // namespace ckpt
