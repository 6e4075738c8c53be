#pragma once

#include <deque>
#include <memory_resource>
#include <set>
#include <string>
#include <string_view>

#include "ckpt/inspect.h"

namespace ckpt::gui {

/// What many tensors of a model have in common.
struct TensorType {
  std::string dtype;
  Shape shape;
  std::string shape_text;
  std::string device;

  auto operator<=>(const TensorType&) const = default;
};

/// A TensorInfo in a fifth of the room. It points into its list.
struct TensorRow {
  std::string_view path;
  std::string_view name;
  std::string_view tied_to;
  const TensorType* type = nullptr;
  std::uint64_t bytes = 0;
  std::uint32_t section = 0;
  /// False of codes, whose values only decoding gives.
  bool holds_values = false;
  Value record;
};

/// Rows that never move, with their texts laid end to end and each type kept once.
class TensorList {
 public:
  const TensorRow& add(const TensorInfo& info, const Value& record);
  const std::deque<TensorRow>& rows() const { return rows_; }

 private:
  std::string_view keep(std::string_view text);

  std::pmr::monotonic_buffer_resource texts_;
  std::set<TensorType> types_;
  std::deque<TensorRow> rows_;
};

}  // namespace ckpt::gui
