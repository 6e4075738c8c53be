#pragma once

#include "ckpt/value.h"

namespace ckpt {

/// The `cfg` dict that fairseq 0.12 loads, from flat settings such as fairseq_settings() gives.
Dict fairseq_groups(Dict flags);

}  // namespace ckpt
