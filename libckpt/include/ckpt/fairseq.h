#pragma once

#include "ckpt/value.h"

namespace ckpt {

/// The settings of a fairseq checkpoint of any generation (an `args` Namespace, an OmegaConf `cfg` or a plain
/// one) as plain values in one flat dict. Keys are today's flags, as in `max_tokens`, with today's meanings.
/// Empty if it has no settings.
Dict fairseq_settings(const Value& root);

}  // namespace ckpt
