#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "distributed/group.h"
#include "distributed/rank_options.h"

namespace ckpt::train {

/// Where the ranks that torchrun started find each other.
struct Rendezvous {
  std::string host;
  std::uint16_t port = 0;
  /// Whether torchrun itself listens there. If not, the first rank does.
  bool is_served = false;
  std::int64_t attempt = 0;
};

/// What the environment says about how this process was started.
struct Launch {
  Place place;
  /// Only under torchrun. Other ranks meet through MPI.
  std::optional<Rendezvous> rendezvous;
  /// By start_ranks(), in a process that has read the same flags and said what there is to say about them.
  bool is_ours = false;
};

Launch detect_launch();

/// How many ranks train: those of the launcher, or else of the flag, or else one for each GPU in use. Throws
/// if these contradict each other.
std::int64_t count_ranks(const Launch& launch, const RankOptions& options, std::int64_t gpus);

/// Runs this process's command line as so many ranks on this machine, and returns their exit status.
int start_ranks(std::int64_t count);

std::unique_ptr<Group> join_ranks(const Launch& launch, const RankOptions& options, bool uses_gpu);

}  // namespace ckpt::train
