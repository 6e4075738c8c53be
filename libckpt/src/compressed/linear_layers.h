#pragma once

// Which modules a loader will take for an `nn.Linear`, and under which names. A file gives neither.

#include <string>

#include "ckpt/value.h"

namespace ckpt::compressed {

/// True of the names, such as `model.layers.0.mlp`, that lie in a numbered layer.
bool is_in_layer(std::string_view name);

/// A loader decodes only an `nn.Linear`, and these names are known to be one.
bool is_linear_layer(const Value& config, const std::string& module);

/// `ignore` goes by the names that modules have once they are loaded. Throws if transformers renames one that
/// would have to be listed: it would look for that one's scales, and make them up.
void refuse_renamed_modules(const Value& config, bool keeps_some);

}  // namespace ckpt::compressed
