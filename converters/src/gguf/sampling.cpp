#include "gguf/sampling.h"

#include <array>
#include <cmath>

#include "container/json_values.h"

namespace ckpt::gguf {
namespace {

constexpr auto sampling_keys = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"temperature", "general.sampling.temp"},
    {"top_k", "general.sampling.top_k"},
    {"top_p", "general.sampling.top_p"},
    {"min_p", "general.sampling.min_p"},
    {"repetition_penalty", "general.sampling.penalty_repeat"},
});

}  // namespace

void sampling_to_gguf(const InputFolder& folder, Dict& metadata) {
  if (folder.kind_of("generation_config.json") != InputFolder::Kind::file) return;
  const Value config = read_json(folder, "generation_config.json");
  for (const auto& [name, key] : sampling_keys) {
    if (const Value value = config[name]; value.number())
      metadata.set(key, name == "top_k" ? value : Value(double{static_cast<float>(*value.number())}));
  }
}

FileContents sampling_files(const Value& metadata, const Dict& token_ids) {
  Dict config = token_ids;
  for (const auto& [name, key] : sampling_keys) {
    const Value value = metadata[key];
    if (!value.number()) continue;
    // To a float32's digits, so that 0.7 comes back as 0.7.
    config.set(name, value.integer() ? value : Value(std::round(*value.number() * 1e6) / 1e6));
    if (name != "repetition_penalty") config.set("do_sample", true);
  }
  if (config.entries.size() == token_ids.entries.size()) return {};
  return {{"generation_config.json", to_json(config, JsonStyle::indented)}};
}

}  // namespace ckpt::gguf
