#include "compressed/settings.h"

#include <algorithm>
#include <set>

#include "compressed/linear_layers.h"
#include "support/strings.h"

namespace ckpt::compressed {
namespace {

Value quantization_args(const Scheme& scheme, const char* strategy, bool is_dynamic) {
  return Dict{{"num_bits", 8},
              {"type", scheme.number_type},
              {"strategy", strategy},
              {"symmetric", true},
              {"dynamic", is_dynamic}};
}

/// `c`, `b.c` and `a.b.c`.
std::vector<std::string_view> endings_of(std::string_view name) {
  std::vector<std::string_view> endings = {name};
  for (std::size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1))
    endings.insert(endings.begin(), name.substr(dot + 1));
  return endings;
}

/// transformers drops the `model` of a multimodal model's `language_model.model`, and calls a `gate` of
/// Phi-3.5-MoE `router`.
std::string pattern_for(std::string_view ending) {
  std::string pattern = replace_all(ending, ".", R"(\.)");
  if (pattern.starts_with(R"(model\.layers\.)")) pattern.replace(0, 5, "(language_)?model");
  return R"(re:(.*\.)?)" + (pattern == "gate" ? "(gate|router)" : pattern) + '$';
}

/// Loaders change how names start, so each is given by the shortest ending that no quantized module has.
std::vector<Value> ignored_modules(const std::vector<std::string>& quantized,
                                   const std::vector<std::string>& spared) {
  std::set<std::string_view> taken;
  for (const std::string& module : quantized) {
    for (const std::string_view ending : endings_of(module)) taken.insert(ending);
  }
  std::set<std::string> patterns;
  for (const std::string& module : spared) {
    if (!is_in_layer(module)) continue;
    const std::vector<std::string_view> endings = endings_of(module);
    const auto own =
        std::ranges::find_if(endings, [&](std::string_view ending) { return !taken.contains(ending); });
    patterns.insert(own == endings.end() ? module : pattern_for(*own));
  }
  // All outside the layers, since a tied or a new head is not in the file.
  std::vector<Value> ignored = {"lm_head", R"(re:(?!.*\.\d+\.))"};
  ignored.insert(ignored.end(), patterns.begin(), patterns.end());
  return ignored;
}

}  // namespace

Value quantization_config(const Scheme& scheme, const std::vector<std::string>& quantized,
                          const std::vector<std::string>& spared) {
  const Value group = Dict{{"targets", make_list({"Linear"})},
                           {"format", scheme.format},
                           {"weights", quantization_args(scheme, "channel", false)},
                           {"input_activations", quantization_args(scheme, "token", true)}};
  return Dict{{"quant_method", "compressed-tensors"},
              {"format", scheme.format},
              {"quantization_status", "compressed"},
              {"config_groups", Dict{{"group_0", group}}},
              {"ignore", make_list(ignored_modules(quantized, spared))}};
}

}  // namespace ckpt::compressed
