#pragma once

#include <cstdint>

namespace ckpt::train {

/// What this process has in RAM now, mapped files included.
std::int64_t resident_bytes();

/// The machine's RAM, or the limit of this process's container or job if that is lower.
std::int64_t usable_host_bytes();

}  // namespace ckpt::train
