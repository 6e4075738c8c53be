#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "distributed/group.h"
#include "distributed/rank_options.h"
#include "train/host.h"

namespace ckpt::train {

/// Where ranks find each other without MPI.
struct Rendezvous {
  std::string host;
  std::uint16_t port = 0;
  /// Whether torchrun itself listens there. If not, the first rank does.
  bool is_served = false;
};

/// This process's part in a run.
struct Launch {
  Place place;
  /// Other ranks meet through MPI.
  std::optional<Rendezvous> rendezvous;
  /// If it is no rank itself, but starts those of its machine. They never start any in turn.
  std::optional<RankStart> start;
  /// If that is not the one of its local rank.
  std::optional<std::int64_t> gpu;
};

/// True if another process reads the same flags, and says what there is to say about them.
bool is_spoken_for();

/// Reads the launcher's variables, the flags and the number of GPUs in use, in this order of precedence.
/// Throws if they contradict each other.
Launch plan_launch(const RankOptions& options, std::int64_t gpus);

/// Returns once all ranks have joined. The group is for tensors on the CPU.
std::unique_ptr<Group> join_ranks(const Launch& launch, const RankOptions& options);
/// The same ranks, for tensors on `device`. Null if `ranks` serves for those.
std::unique_ptr<Group> join_devices(Group& ranks, c10::Device device);

}  // namespace ckpt::train
