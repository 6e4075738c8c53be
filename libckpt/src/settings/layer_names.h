#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ckpt {

/// `encoder.layers.3.fc1.weight` is `fc1.weight` in layer 3 of the stack `encoder.layers`.
struct LayerName {
  std::string stack;
  std::int64_t index = 0;
  std::string rest;
};

/// At its first number. Null if it has none.
std::optional<LayerName> layer_name(std::string_view name);

/// True of `encoder.layers`, and false of a numbered list such as `feature_extractor.conv_layers`.
bool names_layers(std::string_view stack);

/// `encoder`, `decoder`, or nothing for a stack that has neither in its name.
std::string_view side_of_stack(std::string_view stack);

}  // namespace ckpt
