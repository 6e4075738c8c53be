#include "settings/stored_settings.h"

#include <algorithm>
#include <unordered_set>

#include "layout/recognise.h"
#include "model/graph.h"
#include "model/omegaconf.h"
#include "model/paths.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// A scalar, or a list or call of scalars, reads best as one value.
bool is_leaf(const Value& value) {
  if (value.dict()) return value.dict()->entries.empty();
  bool is_flat = !value.fields() || value.fields()->entries.empty();
  for_each_child(value, [&](const Value& child) { is_flat = is_flat && !is_container(child); });
  return is_flat;
}

class Flattener {
 public:
  explicit Flattener(std::vector<Setting>& out) : out_(out) {}

  void add(const std::string& path, const Value& value) {
    if (value.record()) return;
    // Shared references multiply paths. Past the budget each container is still listed once.
    constexpr std::uint64_t budget = 20'000'000;
    spent_ += path.size() + 1;
    if (spent_ > max_path_bytes) throw Error("the paths of its settings together pass the limit of 500 MB");
    if (is_container(value) && !seen_.insert(value.identity()).second) {
      if (spent_ + repeated_ > budget) return;
      for_each_child(value, [&](const Value& child) {
        repeated_ += sizeof(Setting) + (child.string() ? child.string()->data.size() : 0);
      });
    }
    if (is_leaf(value)) {
      out_.push_back({path, value});
    } else if (open_.insert(value.identity()).second) {
      check_nesting(open_.size());
      const bool is_optimizer = is_optimizer_state(value);
      for_each_named_child(value, [&](const std::string& name, const Value& child) {
        if (name == "_metadata" || (is_optimizer && name == "state")) return;
        add(path.empty() ? name : path + '/' + name, child);
      });
      open_.erase(value.identity());
    }
  }

 private:
  std::vector<Setting>& out_;
  std::unordered_set<const void*> open_;
  std::unordered_set<const void*> seen_;
  std::uint64_t spent_ = 0;
  std::uint64_t repeated_ = 0;
};

std::vector<Setting> settings_of(const Checkpoint& checkpoint, const Layout& layout) {
  std::vector<Setting> settings;
  Flattener flattener(settings);
  for (const std::string& key : layout.settings) flattener.add(key, plain(checkpoint.root[key]));
  const Value& metadata = checkpoint.source.metadata;
  if (metadata.fields() && !metadata.fields()->entries.empty()) flattener.add("@metadata", metadata);
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.role != FileRole::settings || file.name == "config.json") continue;
    if (!file.json.is_none()) flattener.add(file.name, file.json);
    if (file.checkpoint) flattener.add(file.name, plain(file.checkpoint->root));
  }
  return settings;
}

}  // namespace

StoredValues flatten_values(const Checkpoint& checkpoint, const Layout& layout) {
  StoredValues values{settings_of(checkpoint, layout)};
  Value rest = checkpoint.root;
  if (!layout.settings.empty() && rest.fields()) {
    rest = *rest.fields();
    for (const std::string& key : layout.settings) rest.dict()->erase(key);
  }
  if (!rest.fields() || !rest.fields()->entries.empty()) Flattener(values.state).add("", plain(rest));
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.checkpoint && !file.is_main && file.role != FileRole::settings)
      Flattener(values.state).add(file.name, plain(file.checkpoint->root));
  }
  for (std::size_t index = 0; const Value& parent : hidden_parents(checkpoint.root))
    Flattener(values.state).add("@parents/" + std::to_string(index++), plain(parent));
  return values;
}

NamedSettings::NamedSettings(const Checkpoint& checkpoint, const Layout& layout) {
  const auto add = [&](std::string_view name, const Value& value) {
    if (!value.is_none()) values_.emplace(name, value);
  };
  if (layout.framework->flags) {
    for_each_member(layout.framework->flags(checkpoint.root), add);
    return;
  }
  // Shallow settings first: a nested model's `hidden_size` must not hide the main one's.
  std::vector<Setting> settings = settings_of(checkpoint, layout);
  std::ranges::stable_sort(settings, {}, [&](const Setting& setting) {
    const bool is_in_file = !checkpoint.source.folder.empty() && !setting.key.starts_with("@metadata");
    return std::pair(is_in_file, std::ranges::count(setting.key, '/'));
  });
  // The settings in subfolders, and in a folder's other JSON files, may be those of another model.
  std::erase_if(settings, [&](const Setting& setting) { return contains(setting.key, ".json/"); });
  for (const Setting& setting : settings) add(last_part(setting.key, "/."), setting.value);
  if (!checkpoint.root.fields()) return;
  for_each_member(checkpoint.root, [&](const std::string& key, const Value& value) {
    if (!is_container(value)) add(key, value);
  });
}

Setting NamedSettings::find(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (const auto found = values_.find(name); found != values_.end()) return {found->first, found->second};
  }
  return {};
}

}  // namespace ckpt
