#include "gguf/rope.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ckpt/text.h"
#include "gguf/settings.h"
#include "model/storages.h"
#include "support/bytes.h"
#include "support/strings.h"

namespace ckpt::gguf {
namespace {

constexpr double usual_base = 10000;
constexpr const char* trained_positions = "original_max_position_embeddings";

/// What each pair's frequency is divided by.
using Factors = std::vector<double>;

/// The parameters of a scaling, which are taken one by one so that those left over can be refused.
class Parameters {
 public:
  explicit Parameters(const Value& given) : left_(given.dict() ? *given.dict() : Dict()) {}

  Value take(std::string_view name, const Value& fallback = {}) {
    const Value* found = left_.find(name);
    Value value = found && !found->is_none() ? *found : fallback;
    left_.erase(name);
    return value;
  }

  double take_real(std::string_view name, const Value& fallback = {}) {
    return positive_real(take(name, fallback), name);
  }

  /// For one that llama.cpp does not read.
  void take_if_usual(std::string_view name, double usual) {
    if (const Value* found = left_.find(name); found && found->number() == usual) left_.erase(name);
  }

  void finish(std::string_view runtime) const {
    for (const auto& [name, value] : left_.entries) {
      if (value.is_none()) continue;
      throw Error(fmt::format("its rope scaling has {} = {}, for which ckpt knows no place in {}",
                              name.text().value_or(""), repr(value, 80), runtime));
    }
  }

 private:
  Dict left_;
};

struct Llama3Scaling {
  double factor = 8;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  double positions = 8192;

  /// Slow frequencies are divided by `factor`, fast ones stay, and those between are blended.
  Factors factors(double base, std::int64_t rotated) const {
    Factors result;
    for (std::int64_t pair = 0; pair < rotated / 2; ++pair) {
      const double exponent = 2 * static_cast<double>(pair) / static_cast<double>(rotated);
      const double turns = positions / (2 * std::numbers::pi * std::pow(base, exponent));
      const double kept =
          std::clamp((turns - low_freq_factor) / (high_freq_factor - low_freq_factor), 0.0, 1.0);
      result.push_back(1 / ((1 - kept) / factor + kept));
    }
    return result;
  }
};

Tensor tensor_of(const Factors& factors) {
  std::string bytes;
  for (const double factor : factors) append(bytes, static_cast<float>(factor));
  return make_tensor(DType::float32, {std::ssize(factors)}, make_storage(std::move(bytes)));
}

Factors listed_factors(const Value& list, std::string_view name, std::int64_t rotated) {
  if (!list.sequence() || std::ssize(list.sequence()->items) != rotated / 2)
    throw Error(fmt::format("its {} is no list of {}", name, format_count(rotated / 2, "number")));
  Factors factors;
  for (const Value& item : list.sequence()->items) factors.push_back(positive_real(item, name));
  return factors;
}

Factors stored_factors(const Model& model, const std::string& name, std::int64_t rotated) {
  const auto found = model.rope_factors.find(name);
  if (found == model.rope_factors.end()) throw Error("it lacks " + name);
  const Tensor& tensor = found->second.record()->tensor;
  if (tensor.shape != Shape{rotated / 2} || !is_floating(tensor.dtype))
    throw Error(fmt::format("{} is not {}", name, format_count(rotated / 2, "number")));
  std::vector<float> values(rotated / 2);
  cast(tensor, DType::float32).read(0, as_writable_bytes(std::span(values)));
  Factors factors;
  for (const float value : values) factors.push_back(as_typed(positive_real(double{value}, name)));
  return factors;
}

Value list_of(const Factors& factors) { return make_list({factors.begin(), factors.end()}); }

void add_longrope(Parameters& given, std::int64_t trained, const Dimensions& dimensions, const Keys& keys,
                  Dict& tensors) {
  const auto length = static_cast<double>(trained);
  const double stretch = given.take_real("factor", static_cast<double>(dimensions.positions) / length);
  const double usual = stretch > 1 ? std::sqrt(1 + std::log(stretch) / std::log(length)) : 1;
  keys.set("rope.scaling.attn_factor", given.take_real("attention_factor", usual));
  const std::int64_t rotated = *keys["rope.dimension_count"].integer();
  for (const std::string kind : {"long", "short"}) {
    const std::string name = kind + "_factor";
    tensors.set("rope_factors_" + kind + ".weight",
                tensor_of(listed_factors(given.take(name), name, rotated)));
  }
}

/// Llama 3's scaling if the factors are those, and else the same list for short and long inputs.
Dict scaling_of_frequencies(const Model& model, double base, std::int64_t rotated) {
  const Factors factors = stored_factors(model, "rope_freqs.weight", rotated);
  const Llama3Scaling usual{.factor = factors.back()};
  const auto is_near = [](double a, double b) { return std::abs(a - b) <= 1e-4 * a; };
  if (std::ranges::equal(factors, usual.factors(base, rotated), is_near)) {
    return {{"rope_type", "llama3"},
            {"factor", usual.factor},
            {"low_freq_factor", usual.low_freq_factor},
            {"high_freq_factor", usual.high_freq_factor},
            {trained_positions, static_cast<std::int64_t>(usual.positions)}};
  }
  return {{"rope_type", "longrope"},         {"factor", 1.0},
          {"attention_factor", 1.0},         {"short_factor", list_of(factors)},
          {"long_factor", list_of(factors)}, {trained_positions, model.dimensions.positions}};
}

}  // namespace

Dict rope_to_gguf(const Family& family, const Value& config, const Dimensions& dimensions, const Keys& keys) {
  if (family.rope_types.empty()) return {};
  Value scaling = config["rope_scaling"].dict() ? config["rope_scaling"] : config["rope_parameters"];
  if (contains(family.defaults, "rope_local_base_freq")) {
    Parameters local(config["rope_parameters"]["sliding_attention"]);
    keys.set("rope.freq_base_swa", local.take_real("rope_theta", config["rope_local_base_freq"]));
    if (local.take("rope_type", "default").text() != "default")
      throw Error("it scales the positions of its sliding layers, which llama.cpp would not");
    local.finish("GGUF");
    if (scaling["full_attention"].dict()) scaling = scaling["full_attention"];
  }
  Parameters given(scaling);
  const Value named_type = given.take("rope_type", given.take("type", "default"));
  const std::string_view type = named_type.text().value_or("");
  if (std::ranges::count(split(family.rope_types, " "), type) == 0) {
    throw Error(fmt::format("its rope scaling is {}, and for {} ckpt knows only: {}", repr(named_type, 80),
                            family.model_type, family.rope_types));
  }
  const double base =
      given.take_real("rope_theta", config["rope_theta"].is_none() ? usual_base : config["rope_theta"]);
  const double share =
      given.take_real("partial_rotary_factor", config["partial_rotary_factor"].number().value_or(1));
  if (share > 1 || (share < 1 && !contains(family.defaults, "partial_rotary_factor")))
    throw Error(fmt::format("its partial_rotary_factor is {}, and llama.cpp would run it as 1", share));
  const auto rotated = static_cast<std::int64_t>(static_cast<double>(dimensions.head) * share);
  keys.set("rope.freq_base", base);
  keys.set("rope.dimension_count", rotated);

  // The config's own entry goes first, as in transformers.
  const Value within = given.take(trained_positions, dimensions.positions);
  const std::int64_t trained = positive_size(
      config[trained_positions].is_none() ? within : config[trained_positions], trained_positions);
  if (is_one_of(type, {"yarn", "longrope", "su"})) keys.set("rope.scaling.original_context_length", trained);
  Dict tensors;
  if (is_one_of(type, {"linear", "yarn"})) {
    keys.set("rope.scaling.type", type);
    keys.set("rope.scaling.factor", given.take_real("factor"));
    given.take_if_usual("beta_fast", 32);
    given.take_if_usual("beta_slow", 1);
  } else if (type == "llama3") {
    const Llama3Scaling llama3{given.take_real("factor"), given.take_real("low_freq_factor"),
                               given.take_real("high_freq_factor"), static_cast<double>(trained)};
    tensors.set("rope_freqs.weight", tensor_of(llama3.factors(base, rotated)));
  } else if (type != "default") {
    add_longrope(given, trained, dimensions, keys, tensors);
  }
  given.finish("GGUF");
  return tensors;
}

void rope_to_transformers(const Model& model, Dict& config) {
  const auto& [family, keys, dimensions, weights, rope_factors] = model;
  Dict own;
  for (const std::string& key : keys.names()) {
    if (key.starts_with("rope.") && key != "rope.scaling.finetuned") own.set(keys.full_name(key), keys[key]);
  }
  if (family.rope_types.empty() && own.entries.empty() && rope_factors.empty()) return;
  Parameters given(own);
  const auto real = [&](std::string_view key, const Value& fallback = {}) {
    return as_typed(given.take_real(keys.full_name(key), fallback));
  };
  const auto size = [&](std::string_view key, std::int64_t fallback) {
    return positive_size(given.take(keys.full_name(key), fallback), keys.full_name(key));
  };
  const double base = real("rope.freq_base", usual_base);
  const std::int64_t rotated = size("rope.dimension_count", dimensions.head);
  const std::int64_t trained = size("rope.scaling.original_context_length", dimensions.positions);
  config.set("rope_theta", base);
  if (contains(family.defaults, "rope_local_base_freq"))
    config.set("rope_local_base_freq", real("rope.freq_base_swa", usual_base));
  if (rotated < 2 || (rotated != dimensions.head && !contains(family.defaults, "partial_rotary_factor")))
    throw Error("it rotates a part of each head, and transformers would rotate all of it");
  if (contains(family.defaults, "partial_rotary_factor")) {
    config.set("partial_rotary_factor", static_cast<double>(rotated) / static_cast<double>(dimensions.head));
    config.set(trained_positions, trained);
  }

  const Value named_type = given.take(keys.full_name("rope.scaling.type"), "none");
  const std::string_view type = named_type.text().value_or("");
  if (is_one_of(type, {"linear", "yarn"}) && rope_factors.empty()) {
    Dict scaling{{"rope_type", type}, {"factor", real("rope.scaling.factor")}};
    if (type == "yarn") scaling.set(trained_positions, trained);
    config.set("rope_scaling", std::move(scaling));
  } else if (!is_one_of(type, {"none", "longrope"})) {
    throw Error(
        fmt::format("ckpt knows no setting of transformers for its rope scaling, {}", repr(named_type, 80)));
  } else if (rope_factors.size() == 1) {
    config.set("rope_scaling", scaling_of_frequencies(model, base, rotated));
  } else if (!rope_factors.empty()) {
    config.set(trained_positions, trained);
    config.set("rope_scaling",
               Dict{{"rope_type", "longrope"},
                    {"factor", static_cast<double>(dimensions.positions) / static_cast<double>(trained)},
                    {"attention_factor", real("rope.scaling.attn_factor", 1)},
                    {"short_factor", list_of(stored_factors(model, "rope_factors_short.weight", rotated))},
                    {"long_factor", list_of(stored_factors(model, "rope_factors_long.weight", rotated))}});
  }
  given.take_if_usual(keys.full_name("rope.scaling.yarn_beta_fast"), 32);
  given.take_if_usual(keys.full_name("rope.scaling.yarn_beta_slow"), 1);
  given.finish("transformers");
}

}  // namespace ckpt::gguf
