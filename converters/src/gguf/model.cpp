#include "gguf/model.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "ckpt/text.h"
#include "layout/recognise.h"
#include "support/strings.h"

namespace ckpt::gguf {
namespace {

std::int64_t length_of(Size size, const Dimensions& of) {
  switch (size) {
    case Size::none: break;
    case Size::vocabulary: return of.vocabulary;
    case Size::positions: return of.positions;
    case Size::token_types: return of.token_types;
    case Size::hidden: return of.hidden;
    case Size::head: return of.head;
    case Size::queries: return of.heads * of.head;
    case Size::keys: return of.key_value_heads * of.head;
    case Size::fused_qkv: return (of.heads + 2 * of.key_value_heads) * of.head;
    case Size::feed_forward: return of.feed_forward;
    case Size::fused_gate_up: return 2 * of.feed_forward;
  }
  return 0;
}

bool has_bias(const Module& module, const Dimensions& dimensions) {
  return module.bias == Bias::always ||
         (module.bias == Bias::attention_bias && dimensions.has_attention_bias) ||
         (module.bias == Bias::mlp_bias && dimensions.has_mlp_bias);
}

std::vector<Weight> list_weights(const Family& family, const Dimensions& dimensions) {
  std::vector<Weight> weights;
  const auto add = [&](const Module& module, const std::string& gguf, const std::string& transformers,
                       std::int64_t layer) {
    const auto add_part = [&](std::string_view part, Shape shape, Change change) {
      weights.push_back({fmt::format("{}{}.{}", gguf, module.gguf, part),
                         fmt::format("{}{}.{}", transformers, module.transformers, part), std::move(shape),
                         module.gguf, layer, change});
    };
    const std::int64_t rows = length_of(module.rows, dimensions);
    add_part("weight",
             module.columns == Size::none ? Shape{rows} : Shape{rows, length_of(module.columns, dimensions)},
             module.change);
    if (has_bias(module, dimensions)) add_part("bias", {rows}, module.change);
  };
  for (const Module& module : family.outer_modules) {
    if (module.gguf != "output" || dimensions.has_output) add(module, "", "", 0);
  }
  for (std::int64_t layer = 0; layer < dimensions.layers; ++layer) {
    for (const Module& module : family.layer_modules)
      add(module, fmt::format("blk.{}.", layer), fmt::format("{}{}.", family.layers, layer), layer);
  }
  return weights;
}

const Family& known_architecture(const Value& metadata) {
  const Value architecture = metadata["general.architecture"];
  if (const Family* family = family_of_architecture(architecture.text().value_or(""))) return *family;
  std::set<std::string> known;
  for (const Family& family : families()) known.emplace(family.architecture);
  throw Error(fmt::format("its architecture is {}, and ckpt knows only {}", repr(architecture, 80),
                          join({known.begin(), known.end()}, ", ")));
}

std::int64_t rows_in(const Records& records, std::string_view name) {
  const auto found = records.find(name);
  const Shape shape = found == records.end() ? Shape() : shape_of(*found->second.record());
  return shape.empty() ? 0 : shape.front();
}

}  // namespace

std::vector<std::string> Keys::names() const {
  std::vector<std::string> found;
  for_each_member(metadata_, [&](const std::string& key, const Value&) {
    if (key.starts_with(prefix_)) found.push_back(key.substr(prefix_.size()));
  });
  return found;
}

std::int64_t positive_size(const Value& value, std::string_view name) {
  // Products of two stay far from overflowing.
  constexpr std::int64_t largest = 1 << 30;
  if (value.integer() > 0 && value.integer() <= largest) return *value.integer();
  throw Error(fmt::format("its {} is {}, where a count is needed", name, repr(value, 80)));
}

double positive_real(const Value& value, std::string_view name) {
  if (value.number() > 0 && std::isfinite(*value.number())) return *value.number();
  throw Error(fmt::format("its {} is {}, where a positive number is needed", name, repr(value, 80)));
}

Dimensions Dimensions::of(const Keys& keys) {
  const auto size = [&](std::string_view key, const Value& fallback = {}) {
    return positive_size(keys[key].is_none() ? fallback : keys[key], keys.full_name(key));
  };
  const std::int64_t hidden = size("embedding_length");
  const std::int64_t heads = size("attention.head_count");
  return {.layers = size("block_count"),
          .positions = size("context_length"),
          .hidden = hidden,
          .feed_forward = size("feed_forward_length", 4 * hidden),
          .heads = heads,
          .key_value_heads = size("attention.head_count_kv", heads),
          .head = size("attention.key_length", hidden / heads)};
}

std::vector<Weight> find_weights(const Family& family, const Dimensions& dimensions, Records records,
                                 Side side) {
  if (dimensions.layers > std::ssize(records)) {
    throw Error(fmt::format("its settings speak of {}, and it has only {}",
                            format_count(dimensions.layers, "layer"),
                            format_count(records.size(), "tensor")));
  }
  std::vector<Weight> weights = list_weights(family, dimensions);
  std::vector<std::string> absent;
  for (Weight& weight : weights) {
    const std::string& name = side == Side::gguf ? weight.gguf : weight.transformers;
    const auto node = records.extract(name);
    if (!node) {
      absent.push_back(name);
      continue;
    }
    weight.value = node.mapped();
    Shape expected = weight.shape;
    if (side == Side::transformers && weight.change == Change::transposed) std::ranges::reverse(expected);
    if (const Shape& shape = shape_of(*weight.value.record()); shape != expected) {
      throw Error(fmt::format("{} is {}, where its settings call for {}", name, format_shape(shape),
                              format_shape(expected)));
    }
  }
  std::vector<std::string> unknown;
  for (const auto& entry : records) unknown.push_back(entry.first);
  std::vector<std::string> faults;
  if (!unknown.empty())
    faults.push_back(
        fmt::format("ckpt knows no place in a {} model for {}", family.model_type, list_some(unknown)));
  if (!absent.empty()) faults.push_back("it lacks " + list_some(absent));
  if (!faults.empty()) throw Error(join(faults, ", and "));
  return weights;
}

Model Model::of(const Checkpoint& checkpoint) {
  const Family& family = known_architecture(checkpoint.source.metadata);
  const Keys keys(checkpoint.source.metadata, family);
  Records records;
  Records rope_factors;
  for_each_member(checkpoint.root, [&](const std::string& name, const Value& value) {
    if (!value.record()) throw Error(name + " is no tensor");
    const bool is_rope =
        is_one_of(name, {"rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"});
    (is_rope ? rope_factors : records).emplace(name, value);
  });
  Dimensions dimensions = Dimensions::of(keys);
  dimensions.vocabulary = rows_in(records, embedding_name);
  dimensions.token_types = rows_in(records, "token_types.weight");
  dimensions.has_attention_bias = records.contains("blk.0.attn_q.bias");
  dimensions.has_mlp_bias = records.contains("blk.0.ffn_up.bias");
  dimensions.has_output = records.contains(output_name);
  return {family, keys, dimensions, find_weights(family, dimensions, std::move(records), Side::gguf),
          std::move(rope_factors)};
}

std::string name_in_transformers(const Family& family, const Weight& weight) {
  const bool is_bare = family.is_encoder || weight.gguf == output_name;
  return is_bare ? weight.transformers : std::string(family.prefix) + weight.transformers;
}

}  // namespace ckpt::gguf
