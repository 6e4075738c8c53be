#include "diff/setting_changes.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "layout/recognise.h"
#include "model/graph.h"
#include "settings/stored_settings.h"
#include "support/limits.h"

namespace ckpt {
namespace {

/// Compares settings by content, looking into each pair of containers once however often it is shared.
class Comparer {
 public:
  bool same(const Value& a, const Value& b, std::size_t depth = 0) {
    if (a.number() && b.number() && (!a.integer() || !b.integer()) && a.number() == b.number()) return true;
    if (a.string() && b.string()) return a.string()->data == b.string()->data;
    if (!is_container(a) || !is_container(b) || a.record() || b.record()) return repr(a) == repr(b);
    check_nesting(depth);
    // Until it is finished, a pair counts as equal, which ends any cycle.
    const auto [verdict, is_new] = verdicts_.try_emplace({a.identity(), b.identity()}, true);
    if (is_new) {
      verdict->second =
          kind_of(a) == kind_of(b) &&
          std::ranges::equal(children_of(a), children_of(b), [&](const Value& first, const Value& second) {
            return same(first, second, depth + 1);
          });
    }
    return verdict->second;
  }

 private:
  static std::pair<bool, std::optional<Sequence::Kind>> kind_of(const Value& container) {
    return {container.dict() != nullptr,
            container.sequence() ? std::optional(container.sequence()->kind) : std::nullopt};
  }

  static std::vector<Value> children_of(const Value& container) {
    std::vector<Value> children;
    for_each_child(container, [&](const Value& child) { children.push_back(child); });
    return children;
  }

  std::map<std::pair<const void*, const void*>, bool> verdicts_;
};

std::vector<SettingChange> changes(const std::vector<Setting>& before, const std::vector<Setting>& after) {
  std::unordered_map<std::string_view, const Value*> unseen;
  for (const Setting& setting : before) unseen[setting.key] = &setting.value;
  std::vector<SettingChange> found;
  Comparer comparer;
  for (const auto& [key, value] : after) {
    const auto old = unseen.extract(key);
    if (!old) found.push_back({key, std::nullopt, value});
    if (old && !comparer.same(*old.mapped(), value)) found.push_back({key, *old.mapped(), value});
  }
  for (const auto& [key, value] : before) {
    if (unseen.contains(key)) found.push_back({key, value, std::nullopt});
  }
  return found;
}

std::vector<Setting> flags_of(const Survey& survey) {
  std::vector<Setting> flags;
  for_each_member(survey.inventory.layout.framework->flags(survey.checkpoint.root),
                  [&](const std::string& key, const Value& value) { flags.push_back({key, value}); });
  return flags;
}

}  // namespace

void compare_settings(const Survey& before, const Survey& after, Difference& difference) {
  const Layout& old_layout = before.inventory.layout;
  const Layout& new_layout = after.inventory.layout;
  const StoredValues old_values = flatten_values(before.checkpoint, old_layout);
  const StoredValues new_values = flatten_values(after.checkpoint, new_layout);
  difference.state = changes(old_values.state, new_values.state);
  difference.settings = changes(old_values.settings, new_values.settings);
  if (old_layout.framework != new_layout.framework || !new_layout.framework->flags) return;

  // fairseq repeats a flag in several groups, and moves it between generations. Its name says it once.
  std::vector<SettingChange> by_flag = changes(flags_of(before), flags_of(after));
  const bool same_generation = old_layout.settings == new_layout.settings;
  if (!same_generation)
    std::erase_if(by_flag, [](const SettingChange& change) { return !change.before || !change.after; });
  if (!by_flag.empty() || !same_generation) difference.settings = std::move(by_flag);
}

}  // namespace ckpt
