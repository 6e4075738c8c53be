#pragma once

#include <cstdint>
#include <string>

#include "report/stopwatch.h"

namespace ckpt::train {

/// A status line with a bar and the time that is left.
class ProgressBar {
 public:
  /// `done` of the `total` steps were taken before now.
  ProgressBar(std::string label, std::int64_t done, std::int64_t total)
      : label_(std::move(label)), first_(done), total_(total) {}

  void show(std::int64_t done, const std::string& details);

 private:
  std::string label_;
  std::int64_t first_;
  std::int64_t total_;
  Stopwatch stopwatch_;
  double next_showing_ = 0;
};

}  // namespace ckpt::train
