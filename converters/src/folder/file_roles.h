#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// As far as its name tells. A file that may hold tensors is `other` until it has been read.
FileRole role_by_name(const std::string& name);

/// By its extension.
bool may_hold_tensors(std::string_view name);

/// True of an export or a copy of the model that publishers put beside it, such as `onnx/model.onnx` or
/// `model.fp16.safetensors`.
bool names_variant(const std::string& name);

/// For each framework, the files and indexes that its loader looks for, in its order.
std::vector<std::vector<std::string>> weights_file_names();

}  // namespace ckpt
