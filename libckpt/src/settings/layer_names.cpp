#include "settings/layer_names.h"

#include "support/strings.h"

namespace ckpt {

std::optional<LayerName> layer_name(std::string_view name) {
  for (std::size_t start = 0; const std::string_view part : split(name, ".")) {
    const std::size_t end = start + part.size();
    if (const auto index = parse_integer(part); index >= 0)
      return LayerName{std::string(name.substr(0, start == 0 ? 0 : start - 1)), *index,
                       std::string(name.substr(std::min(end + 1, name.size())))};
    start = end + 1;
  }
  return std::nullopt;
}

bool names_layers(std::string_view stack) {
  return is_one_of(last_part(stack, "."), {"layers", "layer", "h", "blocks", "block", "blk", "resblocks"});
}

std::string_view side_of_stack(std::string_view stack) {
  const std::string dotted = '.' + std::string(stack) + '.';
  // RoBERTa's one stack used to be called its decoder.
  if (contains(dotted, ".sentence_encoder.")) return "encoder";
  const std::size_t encoder = dotted.find(".encoder.");
  const std::size_t decoder = dotted.find(".decoder.");
  return encoder < decoder ? "encoder" : decoder < encoder ? "decoder" : "";
}

}  // namespace ckpt
