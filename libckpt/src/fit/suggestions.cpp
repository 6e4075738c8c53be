#include "fit/suggestions.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <unordered_map>

#include "ckpt/text.h"
#include "support/strings.h"
#include "surgery/substitution.h"

namespace ckpt {
namespace {

/// Tensors that can only be renamed together: those of one module, or else a single one.
struct RenameUnit {
  std::string stem;
  std::map<std::string, Shape> shapes;
};

std::vector<RenameUnit> units_of(const NamedShapes& tensors, const std::set<std::string>& taken,
                                 bool by_module) {
  std::vector<RenameUnit> units;
  std::unordered_map<std::string, std::size_t> places;
  for (const auto& [name, shape] : tensors) {
    if (taken.contains(name)) continue;
    const std::string stem = by_module ? name.substr(0, name.rfind('.') + 1) : name;
    const auto [place, is_new] = places.emplace(stem, units.size());
    if (is_new) units.push_back({stem});
    units[place->second].shapes[name.substr(stem.size())] = shape;
  }
  return units;
}

std::string signature_of(const RenameUnit& unit, bool with_numbers) {
  std::string signature;
  for (const auto& [key, shape] : unit.shapes) signature += key + format_shape(shape);
  for (const std::string_view part : split(unit.stem, "."))
    signature += with_numbers && parse_integer(part) ? '#' + std::string(part) : "";
  return signature;
}

std::set<std::string> words_of(const std::string& stem) {
  static const std::map<std::string, std::string, std::less<>> synonyms = {
      {"query", "q"},        {"wq", "q"},     {"key", "k"},   {"wk", "k"},     {"value", "v"},
      {"wv", "v"},           {"output", "o"}, {"out", "o"},   {"wo", "o"},     {"attention", "attn"},
      {"layernorm", "norm"}, {"ln", "norm"},  {"ffn", "mlp"}, {"feed", "mlp"}, {"w1", "gate"},
      {"w2", "down"},        {"w3", "up"}};
  std::set<std::string> words;
  const std::string lower = lower_case(stem);
  for (const std::string_view word : split(lower, "._"))
    words.emplace(synonyms.contains(word) ? synonyms.find(word)->second : word);
  return words;
}

/// The most alike first, and of those that are equally alike the first with the first.
void pair_units(const std::vector<const RenameUnit*>& missing, const std::vector<const RenameUnit*>& unused,
                std::map<std::string, std::string>& found) {
  constexpr std::size_t most_pairs = 100'000;
  if (missing.size() * unused.size() > most_pairs) return;
  std::vector<std::tuple<double, std::size_t, std::size_t>> pairs;
  for (std::size_t to = 0; to < missing.size(); ++to) {
    const std::set<std::string> words = words_of(missing[to]->stem);
    for (std::size_t from = 0; from < unused.size(); ++from) {
      const std::set<std::string> others = words_of(unused[from]->stem);
      const auto shared =
          std::ranges::count_if(others, [&](const std::string& word) { return words.contains(word); });
      pairs.emplace_back(-static_cast<double>(shared) / static_cast<double>(words.size() + others.size()), to,
                         from);
    }
  }
  std::ranges::sort(pairs);
  std::set<const RenameUnit*> paired;
  for (const auto& [score, to, from] : pairs) {
    if (paired.contains(missing[to]) || paired.contains(unused[from])) continue;
    paired.insert({missing[to], unused[from]});
    for (const auto& [key, shape] : missing[to]->shapes)
      found[missing[to]->stem + key] = unused[from]->stem + key;
  }
}

/// A head for pretraining is shaped like one for a task by chance.
bool is_pretraining_head(const std::string& name) {
  return std::ranges::any_of(split(name, "."),
                             [](std::string_view part) {
                               return is_one_of(part, {"cls", "pooler", "vocab_transform", "vocab_layer_norm",
                                                       "discriminator_predictions"});
                             }) ||
         contains(name, "lm_head.dense") || contains(name, "lm_head.layer_norm");
}

std::string with_escapes(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text)
    result += (special.find(letter) == special.npos ? "" : "\\") + std::string(1, letter);
  return result;
}

using RenameRule = std::pair<std::string, std::string>;

/// Replaces the parts `from` by the parts `to`. With `for_any_layer`, a number on both sides stands for any.
RenameRule rule_between(std::span<const std::string_view> from, std::span<const std::string_view> to,
                        bool for_any_layer, bool is_whole) {
  std::vector<std::string> pattern;
  std::vector<std::string> replacement;
  for (const std::string_view part : to)
    replacement.push_back(replace_all(with_escapes(part, "\\"), "$", "$$"));
  for (int groups = 0; const std::string_view part : from) {
    const auto same =
        for_any_layer && parse_integer(part) ? std::ranges::find(replacement, part) : replacement.end();
    if (same != replacement.end()) *same = fmt::format("\\g<{}>", ++groups);
    pattern.push_back(same != replacement.end() ? "(\\d+)" : with_escapes(part, "\\^$.|?*+()[]{}="));
  }
  if (is_whole) return {'^' + join(pattern, "\\.") + '$', join(replacement, ".")};
  return {'^' + join(pattern, "\\.") + (from.empty() ? "" : "\\."),
          join(replacement, ".") + (to.empty() ? "" : ".")};
}

/// From the most general to the one for this name alone.
std::vector<RenameRule> rules_between(const std::string& old_name, const std::string& new_name) {
  const std::vector<std::string_view> from = split(old_name, ".");
  const std::vector<std::string_view> to = split(new_name, ".");
  std::size_t common =
      std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin();
  std::vector<RenameRule> rules;
  for (;; --common) {
    for (const bool for_any_layer : {true, false})
      rules.push_back(rule_between(std::span(from).first(from.size() - common),
                                   std::span(to).first(to.size() - common), for_any_layer, common == 0));
    if (common == 0) return rules;
  }
}

}  // namespace

std::map<std::string, std::string> likely_old_names(const NamedShapes& missing, const NamedShapes& unused) {
  std::map<std::string, std::string> found;
  for (const auto& [by_module, with_numbers] :
       {std::pair(true, true), std::pair(true, false), std::pair(false, true)}) {
    std::set<std::string> taken;
    for (const auto& [to, from] : found) taken.insert({to, from});
    const std::vector<RenameUnit> new_units = units_of(missing, taken, by_module);
    for (const auto& [name, shape] : unused) {
      if (is_pretraining_head(name)) taken.insert(name);
    }
    const std::vector<RenameUnit> old_units = units_of(unused, taken, by_module);
    std::map<std::string, std::pair<std::vector<const RenameUnit*>, std::vector<const RenameUnit*>>> classes;
    for (const RenameUnit& unit : new_units) classes[signature_of(unit, with_numbers)].first.push_back(&unit);
    for (const RenameUnit& unit : old_units)
      classes[signature_of(unit, with_numbers)].second.push_back(&unit);
    for (const auto& [signature, units] : classes) {
      // Where numbers or modules do not back it, only as many on both sides are a sign.
      if ((by_module && with_numbers) || units.first.size() == units.second.size())
        pair_units(units.first, units.second, found);
    }
  }
  return found;
}

std::vector<RenameRule> rename_rules(const std::map<std::string, std::string>& old_by_new,
                                     std::vector<std::string> names) {
  std::unordered_map<std::string, std::string> new_by_old;
  for (const auto& [to, from] : old_by_new) new_by_old[from] = to;
  std::vector<std::string> goals;
  for (const std::string& name : names) goals.push_back(new_by_old.contains(name) ? new_by_old[name] : name);
  std::vector<RenameRule> rules;
  for (std::size_t next = 0; next < names.size(); ++next) {
    if (names[next] == goals[next]) continue;
    for (RenameRule& rule : rules_between(names[next], goals[next])) {
      const Substitution substitution(rule.first, rule.second);
      std::vector<std::size_t> changed;
      const auto does_no_harm = [&](const std::string& name) {
        const auto renamed = substitution.apply(name);
        if (renamed) changed.push_back(&name - names.data());
        return !renamed || *renamed == goals[changed.back()];
      };
      if (!std::ranges::all_of(names, does_no_harm) || std::ranges::count(changed, next) == 0) continue;
      for (const std::size_t index : changed) names[index] = goals[index];
      rules.push_back(std::move(rule));
      break;
    }
  }
  return rules;
}

std::vector<std::string> globs_for(const std::vector<std::string>& chosen,
                                   const std::vector<std::string>& all) {
  const std::set<std::string> allowed(chosen.begin(), chosen.end());
  std::set<std::string> covered;
  std::vector<std::string> globs;
  for (const std::string& name : chosen) {
    if (covered.contains(name)) continue;
    // The fewest parts of the name that are enough, for any layer if that will do.
    std::vector<std::string> candidates;
    std::string exact;
    std::string any_layer;
    for (const std::string_view part : split(name, ".")) {
      if (!exact.empty()) candidates.insert(candidates.end(), {any_layer + '*', exact + '*'});
      exact += with_escapes(part, "\\*?[") + '.';
      any_layer += (parse_integer(part) ? "*" : with_escapes(part, "\\*?[")) + '.';
    }
    exact.pop_back();
    any_layer.pop_back();
    candidates.push_back(any_layer);
    std::vector<std::string> matched;
    const auto fitting = std::ranges::find_if(candidates, [&](const std::string& glob) {
      matched.clear();
      const bool is_safe = std::ranges::all_of(all, [&](const std::string& other) {
        return !matches_glob(glob, other) || allowed.contains(matched.emplace_back(other));
      });
      return is_safe && matched.size() > 1;
    });
    if (fitting != candidates.end()) covered.insert(matched.begin(), matched.end());
    globs.push_back(fitting == candidates.end() ? exact : *fitting);
  }
  return globs;
}

}  // namespace ckpt
