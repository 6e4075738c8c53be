#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>

#include "report/metrics.h"

namespace ckpt::train {

/// Appends scalars to a new TensorBoard event file.
class TensorboardWriter {
 public:
  explicit TensorboardWriter(const std::filesystem::path& folder);

  void write(std::int64_t step, const Metrics& metrics);

 private:
  void write_event(std::int64_t step, const std::string& content);

  std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace ckpt::train
