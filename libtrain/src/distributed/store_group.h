#pragma once

#include <c10/util/intrusive_ptr.h>

#include <memory>

#include "distributed/launch.h"

namespace c10d {
class Store;
}

namespace ckpt::train {

using StorePtr = c10::intrusive_ptr<c10d::Store>;

/// The ranks that meet at PyTorch's key-value store, for tensors on the CPU. These all pass through the
/// store.
std::unique_ptr<Group> join_store(const Place& place, const Rendezvous& rendezvous,
                                  const RankOptions& options);

/// A store for all ranks of any group: the one at which they met, or else a new one.
StorePtr shared_store(Group& group);

}  // namespace ckpt::train
