#pragma once
// Between config.json and GGUF's keys. Each way throws at a setting that the other side would not honour.

#include "gguf/model.h"

namespace ckpt::gguf {

/// The config, with what transformers assumes where it is silent.
Value with_defaults(const Family& family, const Value& config);

/// Sets the model's keys, but for those of rope.h. Adds to `warnings`.
Dimensions settings_to_gguf(const Family& family, const Value& config, const Keys& keys,
                            std::vector<std::string>& warnings);

/// The config, but for the settings of rope.h and of the tokenizer.
Dict settings_to_transformers(const Model& model);

/// The shortest decimal that is this float32, as someone once typed it.
double as_typed(double number);

}  // namespace ckpt::gguf
