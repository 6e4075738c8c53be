#pragma once

#include <string_view>

namespace ckpt {

/// True if `torch.load(weights_only=True)` of PyTorch 2.10 imports this class or function by default.
bool is_weights_only_import(std::string_view qualified_name);

}  // namespace ckpt
