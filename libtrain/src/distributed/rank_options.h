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
};

}  // namespace ckpt::train
