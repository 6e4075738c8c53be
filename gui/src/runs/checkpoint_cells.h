#pragma once

#include "ckpt/text.h"
#include "converters/runs.h"
#include "support/table.h"
#include "support/text.h"

namespace ckpt::gui {

inline Table::Cell size_cell(std::uint64_t bytes) {
  return {format_bytes(bytes), static_cast<double>(bytes)};
}

inline Table::Cell step_cell(const RunCheckpoint& checkpoint) {
  const std::optional<std::int64_t> count = checkpoint.step ? checkpoint.step : checkpoint.epoch;
  if (!count) return {};
  return {(checkpoint.step ? "" : "epoch ") + format_count(static_cast<std::uint64_t>(*count)),
          static_cast<double>(*count)};
}

inline Table::Cell metric_cell(const RunCheckpoint& checkpoint) {
  if (!checkpoint.metric) return {};
  return {number_text(checkpoint.metric->value).toStdString(), checkpoint.metric->value};
}

}  // namespace ckpt::gui
