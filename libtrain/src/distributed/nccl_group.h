#pragma once

// Only a CUDA build defines these.

#include <chrono>
#include <memory>

#include "distributed/group.h"
#include "distributed/launch.h"

namespace ckpt::train {

/// Ranks with a GPU each, which find each other through `mpi`.
std::unique_ptr<Group> join_nccl(std::unique_ptr<Group> mpi);
/// The same for ranks that torchrun started.
std::unique_ptr<Group> join_nccl(const Place& place, const Rendezvous& rendezvous,
                                 std::chrono::seconds patience);

}  // namespace ckpt::train
