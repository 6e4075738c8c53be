#pragma once

#include "ckpt/rewrite.h"

namespace ckpt {

/// The `cfg` dict that fairseq 0.12 loads, from flat settings such as fairseq_settings() gives.
Dict fairseq_groups(Dict flags);

/// Replaces `args` with such a `cfg`, and drops the pickled meters.
void make_fairseq_settings_plain(Rewrite& draft);

}  // namespace ckpt
