#include <fmt/format.h>

#include <set>
#include <unordered_map>

#include "ckpt/text.h"
#include "layout/inventory.h"
#include "model/paths.h"
#include "surgery/edits.h"
#include "surgery/substitution.h"

namespace ckpt {
namespace {

/// Runs `work`, and makes its errors name the flag.
template <typename Work>
auto for_pattern(const std::string& pattern, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(fmt::format("--rename {}: {}", shell_quote(pattern), error.cause()), Hint{error.hint()});
  }
}

class Renamer {
 public:
  explicit Renamer(const EditOptions& options) : options_(options) {
    for (const auto& rule : options.renames) {
      patterns_.push_back(for_pattern(rule.first, [&] { return Substitution(rule.first, rule.second); }));
      idle_.insert("--rename " + shell_quote(rule.first));
    }
    for (const std::string& prefix : options.strip_prefixes) {
      if (prefix.empty()) throw Error("--strip-prefix is empty");
      idle_.insert("--strip-prefix " + shell_quote(prefix));
    }
  }

  /// The flags that have changed no name so far.
  const std::set<std::string>& idle() const { return idle_; }

  std::string rename(std::string name) {
    while (strip_one_prefix(name)) {
    }
    for (std::size_t index = 0; index < patterns_.size(); ++index) {
      // The limit on steps holds for each place in the name.
      constexpr std::size_t longest = 2000;
      if (name.size() > longest)
        throw Error("a weight's name is longer than the 2,000 bytes that --rename takes");
      const std::string& pattern = options_.renames[index].first;
      std::optional<std::string> renamed = for_pattern(pattern, [&] { return patterns_[index].apply(name); });
      if (!renamed) continue;
      name = std::move(*renamed);
      idle_.erase("--rename " + shell_quote(pattern));
    }
    return options_.add_prefix + name;
  }

 private:
  bool strip_one_prefix(std::string& name) {
    for (const std::string& given : options_.strip_prefixes) {
      // `module` means `module.`, and must not bite into `modules.0`.
      const std::string prefix =
          std::isalnum(static_cast<unsigned char>(given.back())) != 0 ? given + '.' : given;
      if (!name.starts_with(prefix)) continue;
      name.erase(0, prefix.size());
      idle_.erase("--strip-prefix " + shell_quote(given));
      return true;
    }
    return false;
  }

  const EditOptions& options_;
  std::vector<Substitution> patterns_;
  std::set<std::string> idle_;
};

/// Returns how many keys changed.
std::size_t rename_keys(Dict& state_dict, Renamer& renamer) {
  std::unordered_map<std::string, std::string> origins;
  std::size_t changed = 0;
  for (auto& [key, value] : state_dict.entries) {
    if (!key.text()) continue;
    const std::string old_name(*key.text());
    const std::string name = renamer.rename(old_name);
    if (name.empty())
      throw Error(fmt::format("{} would be left with no name; nothing was changed", old_name));
    if (const auto [first, is_new] = origins.emplace(name, old_name); !is_new) {
      throw Error(fmt::format("{} and {} would both be named {}; drop or rename one of them first",
                              first->second, old_name, name));
    }
    if (name == old_name) continue;
    key = name;
    ++changed;
  }
  return changed;
}

/// `_metadata` is keyed by module. A module's name and a dot is how its weights' names start.
void rename_modules(Dict& metadata, Renamer renamer) {
  Dict renamed;
  std::unordered_map<std::string, std::size_t> positions;
  for (const auto& [key, value] : metadata.entries) {
    const std::string module = key_name(key);
    std::string name = renamer.rename(module.empty() ? "" : module + '.');
    if (name.ends_with('.')) name.pop_back();
    // A wrapper and the module inside it end up under one name. The inner one comes later, and is the one
    // meant.
    const auto [position, is_new] = positions.emplace(name, renamed.entries.size());
    if (is_new) renamed.entries.emplace_back(name, Value());
    renamed.entries[position->second].second = value;
  }
  metadata = std::move(renamed);
}

}  // namespace

void rename_weights(Rewrite& draft, const EditOptions& options) {
  const std::vector<Value> state_dicts = state_dicts_of(draft.checkpoint, take_inventory(draft.checkpoint));
  Renamer renamer(options);
  std::size_t changed = 0;
  for (const Value& owner : state_dicts) {
    changed += rename_keys(*owner.fields(), renamer);
    if (Dict* metadata = owner.object() ? owner.object()->state["_metadata"].fields() : nullptr)
      rename_modules(*metadata, renamer);
  }
  if (state_dicts.empty())
    throw Error(
        "its weights are in no state dict, so they have no names to change; add --extract '*' to make one");
  draft.notes.push_back(fmt::format("Renamed {}.", format_count(changed, "tensor")));
  if (!renamer.idle().empty())
    throw Error(*renamer.idle().begin() + " matches no name", Hint{"`ckpt inspect --tensors` lists them"});
}

}  // namespace ckpt
