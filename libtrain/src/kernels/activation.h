#pragma once

namespace ckpt::train {

enum class Activation { linear, relu, relu_squared, gelu, gelu_tanh, swish, tanh };

}  // namespace ckpt::train
