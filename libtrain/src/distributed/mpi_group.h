#pragma once

#include <chrono>
#include <memory>

#include "distributed/group.h"

namespace ckpt::train {

/// The ranks that mpiexec or srun started, for tensors on the CPU. A process can join only once.
std::unique_ptr<Group> join_mpi(std::chrono::seconds patience);

}  // namespace ckpt::train
