#include "diff/matching.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "analysis/digests.h"
#include "ckpt/text.h"
#include "encodings/encoding.h"
#include "layout/recognise.h"
#include "model/views.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// What two names must agree on to be paired. Empty keeps a name out of the round.
using KeyOf = std::function<std::string(const NamedTensor&)>;

class Matcher {
 public:
  Matcher(const Survey& before, const Survey& after)
      : before_(before), after_(after), taken_(before.size()), matches_(after.size()) {
    for (std::size_t name = 0; name < after.size(); ++name) matches_[name].after = name;
  }

  void pair_by(const KeyOf& key_before, const KeyOf& key_after, bool renamed) {
    const std::vector<std::size_t> old_names = unpaired_before();
    const std::vector<std::size_t> new_names = unpaired_after();
    if (old_names.empty() || new_names.empty()) return;
    std::unordered_map<std::string, std::vector<std::size_t>> waiting;
    for (const std::size_t name : old_names | std::views::reverse) {
      waiting[key_before(before_[name])].push_back(name);
    }
    waiting.erase("");
    for (const std::size_t name : new_names) {
      const auto found = waiting.find(key_after(after_[name]));
      if (found == waiting.end() || found->second.empty()) continue;
      matches_[name] = {found->second.back(), name, renamed};
      taken_[found->second.back()] = true;
      found->second.pop_back();
    }
  }

  void pair_by(const KeyOf& key, bool renamed) { pair_by(key, key, renamed); }

  /// The prefixes, one for each side, whose removal would pair the most weights: `bert.` and none, say.
  std::optional<std::pair<std::string, std::string>> common_prefix_change() const {
    std::unordered_map<std::string, std::vector<std::string>> prefixes_of_rest;
    for (const std::size_t name : unpaired_before()) {
      for (auto& [prefix, rest] : ways_to_split(before_[name]))
        prefixes_of_rest[rest].push_back(std::move(prefix));
    }
    std::map<std::pair<std::string, std::string>, std::size_t> votes;
    for (const std::size_t name : unpaired_after()) {
      for (const auto& [prefix, rest] : ways_to_split(after_[name])) {
        const auto found = prefixes_of_rest.find(rest);
        if (found == prefixes_of_rest.end() || found->second.size() != 1) continue;
        // A new head that is shaped like an old one is no rename, so a prefix can only come or go.
        const std::string& old_prefix = found->second.front();
        if (old_prefix.empty() || prefix.empty()) ++votes[{old_prefix, prefix}];
      }
    }
    if (votes.empty()) return std::nullopt;
    return std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; })->first;
  }

  std::vector<Match> finish() && {
    for (const std::size_t name : unpaired_before()) matches_.push_back({.before = name});
    return std::move(matches_);
  }

 private:
  static std::vector<std::pair<std::string, std::string>> ways_to_split(const NamedTensor& named) {
    constexpr std::size_t longest_prefix = 3;
    std::vector<std::pair<std::string, std::string>> ways;
    const std::string name = canonical_name(named.name);
    for (std::size_t cut = 0; named.is_weight() && ways.size() <= longest_prefix;) {
      ways.emplace_back(name.substr(0, cut), name.substr(cut) + format_shape(named.shape()));
      cut = name.find('.', cut) + 1;
      if (cut == 0) break;
    }
    return ways;
  }

  std::vector<std::size_t> unpaired_before() const {
    std::vector<std::size_t> names;
    for (std::size_t name = 0; name < taken_.size(); ++name) {
      if (!taken_[name]) names.push_back(name);
    }
    return names;
  }

  std::vector<std::size_t> unpaired_after() const {
    std::vector<std::size_t> names;
    for (const Match& match : matches_) {
      if (!match.before) names.push_back(*match.after);
    }
    return names;
  }

  const Survey& before_;
  const Survey& after_;
  std::vector<bool> taken_;
  std::vector<Match> matches_;
};

KeyOf after_prefix(std::string prefix) {
  return [prefix = std::move(prefix)](const NamedTensor& named) {
    const std::string name = canonical_name(named.name);
    return named.is_weight() && name.starts_with(prefix) ? name.substr(prefix.size()) : "";
  };
}

}  // namespace

std::string canonical_name(std::string_view stored) {
  std::string name = without_wrappers(stored);
  for (const Framework& framework : all_frameworks()) {
    if (framework.current_name) name = framework.current_name(name);
  }
  name = replace_all(name, "block_sparse_moe.", "mlp.");
  if (const std::size_t at = name.rfind("parametrizations."); at != name.npos) {
    for (const auto& [nested, hooked] :
         {std::pair(".original0", "_g"), std::pair(".original1", "_v"), std::pair(".original", "_orig"),
          std::pair(".0._u", "_u"), std::pair(".0._v", "_v")}) {
      if (name.ends_with(nested))
        return name.substr(0, at) + replace_all(name.substr(name.find('.', at) + 1), nested, hooked);
    }
  }
  return decoded_name(name);
}

std::vector<Match> match_names(const Survey& before, const Survey& after, Progress& progress) {
  Matcher matcher(before, after);
  matcher.pair_by([](const NamedTensor& named) { return '/' + named.path; }, false);
  // The same weights under another top-level key, or in another format.
  matcher.pair_by([](const NamedTensor& named) { return named.is_weight() ? '.' + named.name : ""; }, false);
  matcher.pair_by(
      [](const NamedTensor& named) { return named.is_weight() ? '.' + decoded_name(named.name) : ""; },
      false);
  // A flat format stores what lay beside the weights under its dotted path.
  matcher.pair_by(
      [](const NamedTensor& named) {
        return named.is_weight() ? named.name : replace_all(named.path, "/", ".");
      },
      false);
  matcher.pair_by(after_prefix(""), true);
  if (const auto prefixes = matcher.common_prefix_change()) {
    matcher.pair_by(after_prefix(prefixes->first), after_prefix(prefixes->second), true);
  }
  if (!before.quick) {
    matcher.pair_by(
        [&](const NamedTensor& named) -> std::string {
          const Tensor& tensor = named.tensor();
          if (!named.is_weight() || named.form == Form::meta || is_vastly_expanded(tensor) ||
              is_constant(tensor, progress))
            return "";
          return fmt::format("{} {} {}", named.dtype_name(), format_shape(named.shape()),
                             sample_hash(tensor));
        },
        true);
  }
  return std::move(matcher).finish();
}

}  // namespace ckpt
