#include "gguf/settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/warning.h"
#include "container/json_values.h"
#include "gguf/pooling.h"
#include "layout/recognise.h"
#include "support/strings.h"

namespace ckpt::gguf {
namespace {

Value parsed(std::string_view json) { return parse_json(std::string(json)); }

Error not_run(std::string_view name, const Value& value, const std::string& expected) {
  return Error(
      fmt::format("its {} is {}, and llama.cpp would run it as {}", name, repr(value, 80), expected));
}

void check_fixed_settings(const Family& family, const Value& config) {
  const auto check = [&](const std::string& name, const Value& choices) {
    const auto is_given = [&](const Value& choice) { return repr(choice) == repr(config[name]); };
    if (!config[name].is_none() && std::ranges::none_of(choices.sequence()->items, is_given))
      throw not_run(name, config[name], repr(choices["0"]));
  };
  for_each_member(parsed(family.fixed), check);
  check("use_bidirectional_attention", make_list({false}));
  check("is_causal", make_list({!family.is_encoder}));
  // Microsoft's own folders name a copy of transformers' code.
  const Value own_code = config["auto_map"][family.is_encoder ? "AutoModel" : "AutoModelForCausalLM"];
  if (!own_code.is_none() && family.model_type != "phi3")
    throw Error("its auto_map names code of its own, which llama.cpp would not run",
                Hint{"if the model also runs without it, remove that entry from config.json"});
}

void check_heads(const Family& family, const Dimensions& dimensions) {
  if (!family.has_free_head_size && dimensions.heads * dimensions.head != dimensions.hidden)
    throw Error("its heads do not add up to its hidden size, which llama.cpp needs of this architecture");
  if (!family.rope_types.empty() && dimensions.head % 2 != 0)
    throw Error("its heads have an odd size, and rotary positions take pairs");
}

Value layer_types(const Family& family, const Dimensions& dimensions) {
  std::vector<Value> types;
  for (std::int64_t layer = 1; layer <= dimensions.layers; ++layer) {
    const bool is_full = family.window_pattern == 0 || layer % family.window_pattern == 0;
    types.emplace_back(is_full ? "full_attention" : "sliding_attention");
  }
  return make_list(std::move(types));
}

std::int64_t query_scalar(const Family& family, const Dimensions& dimensions) {
  return dimensions.layers == family.layers_of_27b ? dimensions.hidden / dimensions.heads : dimensions.head;
}

void check_attention(const Family& family, const Value& config, const Dimensions& dimensions,
                     std::vector<std::string>& warnings) {
  if (const Sequence* types = config["layer_types"].sequence()) {
    const auto is_same = [](const Value& a, const Value& b) { return a.text() == b.text(); };
    if (std::ssize(types->items) != dimensions.layers ||
        !std::ranges::equal(types->items, layer_types(family, dimensions).sequence()->items, is_same))
      throw Error("its layer_types are not those that llama.cpp gives this architecture");
  }
  if (const Value scalar = config["query_pre_attn_scalar"];
      family.layers_of_27b > 0 && scalar.number() != static_cast<double>(query_scalar(family, dimensions)))
    throw not_run("query_pre_attn_scalar", scalar, std::to_string(query_scalar(family, dimensions)));
  const auto window = config["sliding_window"].integer();
  if (family.window_pattern == 0 && contains(family.defaults, "sliding_window") && window &&
      window < dimensions.positions) {
    warnings.push_back(
        coded("left_out", fmt::format("llama.cpp gives this architecture no sliding window, so "
                                      "beyond {} tokens it computes otherwise than transformers",
                                      *window)));
  }
}

/// Throws at a key that would change the model in a way that the config does not follow.
void check_keys(const Model& model) {
  const auto& [family, keys, dimensions, weights, rope_factors] = model;
  for (const std::string& key : keys.names()) {
    const Value value = keys[key];
    const bool is_known = std::ranges::count(family.settings, key, &Setting::gguf) > 0 ||
                          key.starts_with("rope.") ||
                          is_one_of(key, {"vocab_size", "pooling_type", normalizes_key}) ||
                          (is_one_of(key, {"attention.key_length", "attention.value_length"}) &&
                           value.integer() == dimensions.head) ||
                          (key == "attention.head_count_kv" && value.integer() == dimensions.heads) ||
                          (key == "attention.causal" && value.boolean() == !family.is_encoder) ||
                          (key.starts_with("expert_") && value.integer() == 0);
    if (!is_known) {
      throw Error(fmt::format("its {} is {}, for which ckpt knows no setting of transformers",
                              keys.full_name(key), repr(value, 80)));
    }
  }
}

}  // namespace

double as_typed(double number) {
  return parse_number(fmt::format("{}", static_cast<float>(number))).value_or(number);
}

Value with_defaults(const Family& family, const Value& config) {
  Value complete = parsed(family.defaults);
  for_each_member(config,
                  [&](const std::string& key, const Value& value) { complete.dict()->set(key, value); });
  return complete;
}

Dimensions settings_to_gguf(const Family& family, const Value& config, const Keys& keys,
                            std::vector<std::string>& warnings) {
  check_fixed_settings(family, config);
  for (const auto& [key, name, is_real, is_optional] : family.settings) {
    if (is_optional && config[name].is_none()) continue;
    keys.set(key,
             is_real ? Value(positive_real(config[name], name)) : Value(positive_size(config[name], name)));
  }
  Dimensions dimensions = Dimensions::of(keys);
  check_heads(family, dimensions);
  check_attention(family, config, dimensions, warnings);
  dimensions.vocabulary = positive_size(config["vocab_size"], "vocab_size");
  if (family.is_encoder) dimensions.token_types = positive_size(config["type_vocab_size"], "type_vocab_size");
  dimensions.has_attention_bias = config["attention_bias"].boolean() == true;
  dimensions.has_mlp_bias = config["mlp_bias"].boolean() == true;

  keys.set("feed_forward_length", dimensions.feed_forward);
  keys.set("attention.head_count_kv", dimensions.key_value_heads);
  keys.set("attention.key_length", dimensions.head);
  keys.set("attention.value_length", dimensions.head);
  keys.set("vocab_size", dimensions.vocabulary);
  if (family.is_encoder) keys.set("attention.causal", false);
  return dimensions;
}

Dict settings_to_transformers(const Model& model) {
  const auto& [family, keys, dimensions, weights, rope_factors] = model;
  check_keys(model);
  check_heads(family, dimensions);
  Dict config{{"architectures", make_list({family.class_name})},
              {"model_type", family.model_type},
              {"vocab_size", dimensions.vocabulary}};
  for (const auto& [key, name, is_real, is_optional] : family.settings) {
    const bool is_unset = is_optional && keys[key].number().value_or(0) == 0;
    config.set(name, is_unset  ? Value()
                     : is_real ? Value(as_typed(positive_real(keys[key], keys.full_name(key))))
                               : Value(positive_size(keys[key], keys.full_name(key))));
  }
  if (config.find("head_dim")) {
    config.set("num_key_value_heads", dimensions.key_value_heads);
    config.set("head_dim", dimensions.head);
  }
  for_each_member(parsed(family.fixed),
                  [&](const std::string& name, const Value& choices) { config.set(name, choices["0"]); });
  if (std::ranges::count(family.layer_modules, Bias::attention_bias, &Module::bias) > 0) {
    config.set("attention_bias", dimensions.has_attention_bias);
    config.set("mlp_bias", dimensions.has_mlp_bias);
  }
  if (family.window_pattern > 0) config.set("layer_types", layer_types(family, dimensions));
  if (family.layers_of_27b > 0) config.set("query_pre_attn_scalar", query_scalar(family, dimensions));
  if (family.is_encoder) {
    config.set("type_vocab_size", dimensions.token_types);
  } else {
    config.set("tie_word_embeddings", !dimensions.has_output);
  }
  return config;
}

}  // namespace ckpt::gguf
