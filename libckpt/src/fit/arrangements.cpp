// The ways in which frameworks arrange the same weights. Those that interleave their heads, such as
// GPT-NeoX's `query_key_value`, are not among them.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "fit/reshape.h"
#include "fit/supply.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The rows of `whole` are those of the `parts`, end to end.
struct Fusion {
  std::string_view whole;
  std::string_view parts;
};

constexpr auto fusions = std::to_array<Fusion>({
    {"in_proj_", "q_proj. k_proj. v_proj."},
    {"qkv_proj.", "q_proj. k_proj. v_proj."},
    {"qkv.", "q_proj. k_proj. v_proj."},
    {"qkv.", "query. key. value."},
    {"qkv.", "q. k. v."},
    {"Wqkv.", "q_proj. k_proj. v_proj."},
    {"W_pack.", "q_proj. k_proj. v_proj."},
    {"to_qkv.", "to_q. to_k. to_v."},
    {"gate_up_proj.", "gate_proj. up_proj."},
});

/// `experts.WHOLE` has, for each expert, the rows of `experts.N.PART.weight`.
constexpr auto expert_stacks = std::to_array<Fusion>({
    {"gate_up_proj", "gate_proj up_proj"},
    {"gate_up_proj", "w1 w3"},
    {"down_proj", "down_proj"},
    {"down_proj", "w2"},
});

/// PyTorch's keys, and those of Flax and Keras.
constexpr auto framework_keys = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"weight", "kernel"},
    {"weight", "scale"},
    {"weight", "gamma"},
    {"weight", "embedding"},
    {"weight", "embeddings"},
    {"bias", "beta"},
    {"running_mean", "moving_mean"},
    {"running_var", "moving_variance"},
});

/// `name` with `to` in the place of the module `from`. Empty unless that module holds the weight.
std::string with_module(const std::string& name, std::string_view from, std::string_view to) {
  for (const std::string_view key : {"weight", "bias"}) {
    if (('.' + name).ends_with(fmt::format(".{}{}", from, key)))
      return fmt::format("{}{}{}", name.substr(0, name.size() - from.size() - key.size()), to, key);
  }
  return "";
}

std::optional<Offer> joined_offers(const std::vector<std::optional<Offer>>& offers) {
  Offer whole;
  std::vector<Tensor> parts;
  for (const std::optional<Offer>& offer : offers) {
    if (!offer) return std::nullopt;
    parts.push_back(offer->values);
    whole.from.insert(whole.from.end(), offer->from.begin(), offer->from.end());
  }
  const auto values = parts.empty() ? std::nullopt : joined_along(parts, 0);
  if (!values) return std::nullopt;
  whole.values = *values;
  return whole;
}

/// A kernel is [..., in, out], and a weight [out, in, ...].
Tensor reordered_kernel(const Tensor& tensor, bool to_weight) {
  const std::int64_t rank = std::ssize(tensor.shape);
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), to_weight ? -2 : 2);
  axes[to_weight ? 0 : rank - 1] = to_weight ? rank - 1 : 0;
  axes[to_weight ? 1 : rank - 2] = to_weight ? rank - 2 : 1;
  return permuted(tensor, axes);
}

}  // namespace

bool names_fused_tensor(const std::string& name) {
  return name.ends_with("gate_up_proj") || contains(name, "query_key_value.") || contains(name, "c_attn.") ||
         std::ranges::any_of(
             fusions, [&](const Fusion& fusion) { return !with_module(name, fusion.whole, "").empty(); });
}

std::optional<Offer> Supply::fused(const NamedTensor& wanted) const {
  for (const auto& [whole, parts] : fusions) {
    if (with_module(wanted.name, whole, "").empty()) continue;
    std::vector<std::optional<Offer>> offers;
    for (const std::string_view part : split(parts, " "))
      offers.push_back(find(with_module(wanted.name, whole, part)));
    if (auto offer = joined_offers(offers)) return offer;
  }
  return std::nullopt;
}

std::optional<Offer> Supply::part_of_fused(const NamedTensor& wanted) const {
  for (const Fusion& fusion : fusions) {
    const std::vector<std::string_view> parts = split(fusion.parts, " ");
    const auto own = std::ranges::find_if(
        parts, [&](std::string_view part) { return !with_module(wanted.name, part, "").empty(); });
    std::optional<Offer> offer =
        own == parts.end() ? std::nullopt : find(with_module(wanted.name, *own, fusion.whole));
    if (!offer || offer->values.shape.empty()) continue;
    // With fewer KV heads than query heads the parts are unequal, and only the target knows their sizes.
    Shape rows;
    for (const std::string_view part : parts) {
      const auto sibling = wanted_by_name_.find(with_module(wanted.name, *own, part));
      rows.push_back(sibling == wanted_by_name_.end() || sibling->second->shape().empty()
                         ? 0
                         : sibling->second->shape()[0]);
    }
    const std::int64_t total = offer->values.shape[0];
    if (std::reduce(rows.begin(), rows.end()) != total) {
      // They are known to be equal if there are two, or if each is as large as the input.
      const std::int64_t each = total / std::ssize(parts);
      const auto weight = find(replace_all(with_module(wanted.name, *own, fusion.whole), "bias", "weight"));
      if (total % std::ssize(parts) != 0 ||
          (parts.size() > 2 && (!weight || weight->values.shape != Shape{total, each})))
        continue;
      std::ranges::fill(rows, each);
    }
    const auto place = rows.begin() + (own - parts.begin());
    offer->values = rows_of(offer->values, std::reduce(rows.begin(), place), *place);
    return offer;
  }
  return std::nullopt;
}

std::optional<Offer> Supply::stacked_experts(const NamedTensor& wanted) const {
  for (const auto& [whole, parts] : expert_stacks) {
    if (!wanted.name.ends_with(fmt::format("experts.{}", whole))) continue;
    const std::string list = wanted.name.substr(0, wanted.name.size() - whole.size());
    std::vector<std::optional<Offer>> experts;
    for (;;) {
      std::vector<std::optional<Offer>> offers;
      for (const std::string_view part : split(parts, " "))
        offers.push_back(find(fmt::format("{}{}.{}.weight", list, experts.size(), part)));
      std::optional<Offer> expert = joined_offers(offers);
      if (!expert) break;
      Shape shape = expert->values.shape;
      shape.insert(shape.begin(), 1);
      expert->values = make_tensor(expert->values.dtype, shape, expert->values.storage);
      experts.push_back(std::move(expert));
    }
    if (auto offer = joined_offers(experts)) return offer;
  }
  return std::nullopt;
}

std::optional<Offer> Supply::one_expert(const NamedTensor& wanted) const {
  const std::vector<std::string_view> words = split(wanted.name, ".");
  if (words.size() < 4 || words.back() != "weight" || words.end()[-4] != "experts") return std::nullopt;
  const std::int64_t number = parse_integer(words.end()[-3]).value_or(-1);
  const std::string list(wanted.name.data(), words.end()[-3].data());
  for (const Fusion& stack : expert_stacks) {
    const std::vector<std::string_view> parts = split(stack.parts, " ");
    const auto own = std::ranges::find(parts, words.end()[-2]);
    std::optional<Offer> offer = own == parts.end() ? std::nullopt : find(list + std::string(stack.whole));
    if (!offer || offer->values.shape.size() != 3 || number < 0 || number >= offer->values.shape[0]) continue;
    const std::int64_t rows = offer->values.shape[1] / std::ssize(parts);
    const Tensor part = narrowed(rows_of(offer->values, number, 1), 1, (own - parts.begin()) * rows, rows);
    offer->values = make_tensor(part.dtype, {rows, part.shape[2]}, values_of(part));
    return offer;
  }
  return std::nullopt;
}

std::optional<Offer> Supply::from_other_framework(const NamedTensor& wanted) const {
  const std::string module = wanted.name.substr(0, wanted.name.rfind('.') + 1);
  const std::string_view key = last_part(wanted.name, ".");
  for (const auto& [in_torch, elsewhere] : framework_keys) {
    if (key != in_torch && key != elsewhere) continue;
    const std::string name = module + std::string(key == in_torch ? elsewhere : in_torch);
    // If the target has that name too, it is another weight.
    std::optional<Offer> offer = wanted_by_name_.contains(name) ? std::nullopt : find(name);
    if (!offer) continue;
    if (elsewhere != "kernel" || offer->values.shape.size() < 2) return offer;
    return Offer{reordered_kernel(offer->values, key == in_torch), offer->from, true};
  }
  return std::nullopt;
}

}  // namespace ckpt
