#pragma once

#include <chrono>

#include "options/option_group.h"

namespace ckpt::train {

struct RankOptions {
  OptionGroup in;
  std::optional<std::int64_t> count =
      in.integer("distributed-world-size",
                 "processes that train together (default: the launcher's, or one a GPU)", {1, 1 << 20});
  bool shards_optimizer = in.choice("zero-sharding", "none", {"none", "os"},
                                    "os splits the optimizer's state among the ranks") == "os";
  std::int64_t bucket_bytes =
      in.integer("bucket-cap-mb", 25, "gradients are summed in pieces of so many MiB", dimension) << 20;
  std::chrono::seconds patience{in.integer("heartbeat-timeout", 15,
                                           "stop when a rank is silent for so many seconds; -1 for never",
                                           {-1, 1 << 30})};

  OptionGroup unstored = in.stored_in("");
  std::chrono::seconds start_patience{unstored.integer(
      "rendezvous-timeout", 1800, "stop when a rank has not joined after so many seconds", {1, 1 << 20})};
  std::optional<std::int64_t> first_rank = unstored.integer(
      "distributed-rank", "without a launcher: the number of this machine's first rank", {0, 1 << 20});
  std::optional<std::string> address =
      unstored.text("distributed-init-method", "with that flag: tcp://HOST:PORT, where rank 0 listens");
  std::optional<std::int64_t> port = unstored.integer(
      "distributed-port", "under srun: where rank 0 listens (default: by the job's number)", {-1, 65535});
  bool is_one_process =
      unstored.flag("distributed-no-spawn", "be one rank, not one for each GPU of this machine");
  std::optional<std::int64_t> gpu =
      unstored.integer("device-id|local_rank|local-rank", "the GPU of this one rank", {0, 1 << 10});
};

}  // namespace ckpt::train
