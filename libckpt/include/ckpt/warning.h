#pragma once

// A warning is a sentence that ends in its code, as a compiler's does: `--drop-ema has no effect
// [no_effect]`. The wording may change between versions, and the code stays. docs/commands.md lists them.

#include <string>
#include <string_view>

namespace ckpt {

std::string coded(std::string_view code, std::string_view sentence);

/// `other` for a warning that has none, such as one from an outside transform.
std::string_view warning_code(std::string_view warning);
std::string_view warning_sentence(std::string_view warning);

}  // namespace ckpt
