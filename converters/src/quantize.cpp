#include "converters/quantize.h"

#include <fmt/format.h>

#include "compressed/compressed.h"
#include "gguf/mixes.h"

namespace ckpt {

std::vector<QuantizationType> quantization_types() {
  std::vector<QuantizationType> types;
  for (const gguf::Mix& mix : gguf::mixes()) types.push_back({std::string(mix.name), "gguf"});
  for (const compressed::Scheme& scheme : compressed::schemes())
    types.push_back({std::string(scheme.name), "huggingface"});
  return types;
}

Quantization quantize(Rewrite draft, const QuantizeOptions& options) {
  const std::filesystem::path path = draft.checkpoint.source.path;
  for (const gguf::Mix& mix : gguf::mixes()) {
    if (mix.name == options.type)
      return blaming(path, [&] { return gguf::quantize_to_mix(std::move(draft), mix, options); });
  }
  for (const compressed::Scheme& scheme : compressed::schemes()) {
    if (scheme.name == options.type)
      return blaming(path, [&] { return compressed::quantize_to_scheme(std::move(draft), scheme, options); });
  }
  throw Error(fmt::format("--type {} is no type that ckpt quantizes to", options.type));
}

}  // namespace ckpt
