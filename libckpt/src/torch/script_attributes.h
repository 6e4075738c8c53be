#pragma once

#include <functional>
#include <string>

#include "ckpt/value.h"

namespace ckpt {

/// A TorchScript module pickles its parameters, its buffers and its plain attributes alike; only its code
/// tells them apart. This moves the tensors that are in no state dict under each module's key `@attributes`.
/// `code_of` gives the text of a Python module, or nothing.
void set_attributes_apart(const Value& root, const std::function<std::string(const std::string&)>& code_of);

}  // namespace ckpt
