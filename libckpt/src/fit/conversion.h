#pragma once

#include <string>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// Gives tensors the target's dtypes, and measures what that does to them.
class Conversions {
 public:
  /// Throws unless both dtypes are plain numbers.
  Tensor convert(const std::string& name, const Tensor& values, DType dtype);

  /// Null if no floating tensor was cast. Throws if a value is beyond its new dtype, or is no whole number
  /// where it must be one.
  std::optional<CastOutcome> measure(Progress& progress) const;

 private:
  struct Conversion {
    std::string name;
    Tensor before;
    Tensor after;
  };
  std::vector<Conversion> all_;
};

}  // namespace ckpt
