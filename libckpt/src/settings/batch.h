#pragma once

#include <optional>

#include "settings/stored_settings.h"

namespace ckpt {

/// Null if the settings give no batch size.
std::optional<Batch> work_out_batch(const NamedSettings& settings);

}  // namespace ckpt
