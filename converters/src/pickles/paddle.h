#pragma once

#include <optional>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// The array of a call by which paddle.save spells a tensor that is in no plain state dict.
std::optional<Value> paddle_tensor(const Object& call);

/// Makes a state dict of paddle.save what paddle.load makes of it. Leaves any other checkpoint as it is.
void tidy_paddle_state(Checkpoint& checkpoint);

}  // namespace ckpt
