#include <fmt/format.h>

#include <algorithm>

#include "merge/adapter.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool is_implemented(std::string_view option) {
  return is_one_of(option, {"peft_type", "task_type", "auto_mapping", "r", "lora_alpha", "rank_pattern",
                            "alpha_pattern", "use_rslora", "use_dora", "fan_in_fan_out", "bias", "lora_bias",
                            "modules_to_save", "ensure_weight_tying", "init_lora_weights"});
}

/// These chose the modules or shaped the training, or only tune another option. The tensors show the rest.
bool has_no_bearing(std::string_view option) {
  return is_one_of(
      option, {"base_model_name_or_path", "revision", "peft_version", "inference_mode", "runtime_config",
               "merge_weights", "lora_dropout", "target_modules", "exclude_modules", "layers_to_transform",
               "layers_pattern", "modules_to_tie", "target_modules_to_tie", "eva_config", "corda_config",
               "loftq_config", "lora_ga_config", "megatron_core", "qalora_group_size"});
}

bool is_set(const Value& value) {
  return !value.is_none() && value.boolean() != false && !(value.dict() && value.dict()->entries.empty()) &&
         !(value.sequence() && value.sequence()->items.empty());
}

}  // namespace

void refuse_unimplemented(const Value& config) {
  const Hint with_peft{"merge it with PEFT's merge_and_unload()"};
  if (config["peft_type"].text() != "LORA")
    throw Error(fmt::format("its peft_type is {}, and ckpt merges only LORA", repr(config["peft_type"])),
                with_peft);
  for (const auto& [key, value] : config.dict()->entries) {
    const std::string_view option = key.text().value_or("");
    if (is_set(value) && !is_implemented(option) && !has_no_bearing(option))
      throw Error(fmt::format("it sets {}, which ckpt does not implement", option), with_peft);
  }
  // PiSSA, OLoRA, CorDA and LoftQ change the base's weights before training starts.
  if (const auto start = config["init_lora_weights"].text();
      start && !is_one_of(lower_case(*start), {"gaussian", "eva", "orthogonal"})) {
    throw Error(fmt::format("it sets init_lora_weights to {}, which ckpt does not implement", *start),
                Hint{"save it as a plain LoRA, with PEFT's path_initial_model_for_weight_conversion"});
  }
  for (const char* flag : {"use_rslora", "use_dora", "fan_in_fan_out", "lora_bias", "ensure_weight_tying"}) {
    if (!config[flag].is_none() && !config[flag].boolean())
      throw Error(fmt::format("its {} is neither true nor false", flag));
  }
}

}  // namespace ckpt
