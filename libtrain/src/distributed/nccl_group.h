#pragma once

#include <memory>

#include "distributed/group.h"

namespace ckpt::train {

/// The same `ranks`, each with a GPU of its own. That group must outlive this one: it watches over them, and
/// is the one to fail. Only a CUDA build defines this.
std::unique_ptr<Group> join_nccl(Group& ranks, c10::Device device);

}  // namespace ckpt::train
