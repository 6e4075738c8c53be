#pragma once

#include "ckpt/rewrite.h"

namespace ckpt {

/// For a format whose loaders do not restore tied names: takes back the draft's ties, and what they saved.
void untie(Rewrite& draft);

/// Says in the notes how many weights are tied in the end.
void report_ties(Rewrite& draft);

}  // namespace ckpt
