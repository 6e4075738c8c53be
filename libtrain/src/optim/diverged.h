#pragma once

#include "ckpt/error.h"

namespace ckpt::train {

/// The gradients of an update are not finite, and no loss scale can help. They have not been cleared.
class Diverged : public Error {
 public:
  using Error::Error;
};

}  // namespace ckpt::train
