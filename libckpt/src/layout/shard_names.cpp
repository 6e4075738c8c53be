#include "layout/shard_names.h"

#include <fmt/format.h>

#include <map>

#include "support/strings.h"

namespace ckpt {
namespace {

/// Takes a number, and the label before it, off the end of `text`.
std::optional<std::int64_t> take_labelled_number(std::string_view& text, std::string_view label) {
  const std::size_t start = text.find_last_not_of("0123456789") + 1;
  const std::optional<std::int64_t> number = parse_integer(text.substr(start));
  if (!number || !text.substr(0, start).ends_with(label)) return std::nullopt;
  text = text.substr(0, start - label.size());
  return number;
}

std::optional<ShardName> parse_by_scheme(std::string_view name) {
  if (matches_glob("shard-[0-9]*-model-[0-9]*-of-[0-9]*.safetensors", std::string(name))) {
    const std::size_t end = name.find("-model-");
    std::string_view stem = name.substr(0, end);
    const auto rank = take_labelled_number(stem, "shard-");
    if (!rank) return std::nullopt;
    return ShardName{ShardScheme::safetensors,     "model.safetensors", *rank, {}, "shard-",
                     std::string(name.substr(end))};
  }
  const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
  std::string_view stem = name.substr(0, name.size() - extension.size());
  if (extension == ".pth") {
    const auto rank = take_labelled_number(stem, "consolidated.");
    if (!rank) return std::nullopt;
    return ShardName{ShardScheme::llama, "consolidated.pth", *rank, {}, "consolidated.", ".pth"};
  }
  if (extension != ".pt") return std::nullopt;
  if (const auto rank = take_labelled_number(stem, "-shard")) {
    // Corpora are saved in shards too.
    if (!contains(stem, "checkpoint") && !contains(stem, "model")) return std::nullopt;
    return ShardName{
        ShardScheme::fairscale, fmt::format("{}.pt", stem), *rank, {}, fmt::format("{}-shard", stem), ".pt"};
  }
  const auto rank = take_labelled_number(stem, "_rank_");
  const std::string before = fmt::format("{}_rank_", stem);
  const auto world_size = take_labelled_number(stem, "_world_size_");
  if (!rank || !world_size) return std::nullopt;
  return ShardName{ShardScheme::dtensor, fmt::format("{}.pt", stem), *rank, world_size, before, ".pt"};
}

}  // namespace

std::string ShardName::of_rank(std::int64_t other) const {
  const int digits = scheme == ShardScheme::llama ? 2 : scheme == ShardScheme::safetensors ? 5 : 1;
  return fmt::format("{}{:0{}}{}", before, other, digits, after);
}

std::optional<ShardName> parse_shard_name(std::string_view name) {
  std::optional<ShardName> parsed = name.starts_with('.') ? std::nullopt : parse_by_scheme(name);
  return parsed && parsed->of_rank(parsed->rank) == name ? parsed : std::nullopt;
}

std::vector<ShardSet> find_shard_sets(const std::vector<std::string>& names) {
  std::map<std::pair<std::string, ShardScheme>, ShardSet> by_name;
  for (const std::string& name : names) {
    if (const auto parsed = parse_shard_name(name))
      by_name.try_emplace({parsed->set, parsed->scheme}, ShardSet{*parsed})
          .first->second.files.push_back(name);
  }
  std::vector<ShardSet> sets;
  sets.reserve(by_name.size());
  for (auto& [key, set] : by_name) sets.push_back(std::move(set));
  return sets;
}

bool names_megatron_rank(std::string_view name) {
  constexpr std::string_view label = "mp_rank_";
  return name.starts_with(label) && name.size() > label.size() &&
         name.find_first_not_of("0123456789_", label.size()) == name.npos;
}

}  // namespace ckpt
