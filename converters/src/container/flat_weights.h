#pragma once

// For the formats that hold named arrays and nothing else.

#include <string>
#include <vector>

#include "container/format.h"

namespace ckpt {

struct FlatWeight {
  std::string name;
  Tensor tensor;
};

/// The weights under their state-dict names. The draft's report gains what is left out, and its bytes.
std::vector<FlatWeight> flatten_weights(Rewrite& draft, std::string_view format);

/// Credits the difference between the distinct weights and the `written` bytes of values to `duplicates`.
void count_copies(Rewrite& draft, const std::vector<FlatWeight>& weights, std::uint64_t written);

/// For a format with no place for the source container's metadata.
void warn_of_lost_metadata(WriteJob& job);

}  // namespace ckpt
