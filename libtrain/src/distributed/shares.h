#pragma once

// Flat buffers of which each rank looks after a part.

#include <ATen/core/Tensor.h>

#include "distributed/group.h"
#include "optim/flat_range.h"

namespace ckpt::train {

/// The elements of a buffer of `size` that fall to a rank.
FlatRange share_of(std::int64_t size, std::int64_t rank, std::int64_t ranks);

/// Gives each rank the others' shares of `flat`.
void exchange_shares(Group& group, const at::Tensor& flat);

/// The buffer of `size` of which each rank holds only its `own` share: in the first rank's host memory, and
/// undefined on the others.
at::Tensor gather_shares(Group& group, const at::Tensor& own, std::int64_t size);

}  // namespace ckpt::train
