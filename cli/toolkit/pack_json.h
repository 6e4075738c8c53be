#pragma once

#include "converters/pack.h"
#include "json_document.h"

namespace ckpt::cli {

Json pack_summary(const std::optional<PackSummary>& pack);

}  // namespace ckpt::cli
