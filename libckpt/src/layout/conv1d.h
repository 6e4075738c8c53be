#pragma once

// GPT-2 and a few of its kin have `Conv1D` where others have a linear layer. Its weight is [inputs, outputs].

#include "ckpt/value.h"
#include "support/strings.h"

namespace ckpt {

inline bool has_conv1d(const Value& config) {
  return is_one_of(config["model_type"].text().value_or(""),
                   {"gpt2", "openai-gpt", "imagegpt", "decision_transformer"});
}

/// `name` is that of a tensor, such as `h.0.mlp.c_fc.weight`.
inline bool is_conv1d(const Value& config, std::string_view name) {
  return has_conv1d(config) &&
         is_one_of(last_part(name.substr(0, name.rfind('.')), "."), {"c_attn", "q_attn", "c_proj", "c_fc"});
}

}  // namespace ckpt
