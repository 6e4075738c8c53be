#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt::train {

/// Under fairseq's name.
struct Metric {
  std::string name;
  double value = 0;
};

using Metrics = std::vector<Metric>;

std::optional<double> find_metric(const Metrics& metrics, std::string_view name);

/// One line of the log.
struct Event {
  /// `update`, `epoch`, `valid` or `plan`.
  std::string kind;
  /// The split that was validated.
  std::string subset;
  Metrics metrics;
};

}  // namespace ckpt::train
