#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ckpt/error.h"
#include "ckpt/value.h"

namespace ckpt {

/// A tensor that decoding needs is not there.
class AbsentPart : public Error {
 public:
  using Error::Error;
};

/// The weight that stored codes, or a stored piece, stand for.
struct LogicalTensor {
  /// Who encoded it, such as `GPTQ`.
  std::string scheme;
  std::string dtype;
  Shape shape;
  /// Gives its values as lazy float32, or throws why not. Null if the scheme has no decoder.
  std::function<Tensor()> decode;
  /// The tensors beside the codes that decoding uses up.
  std::vector<Value> parts;
};

}  // namespace ckpt
