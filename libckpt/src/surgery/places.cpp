#include "surgery/places.h"

#include <algorithm>
#include <unordered_set>

#include "layout/layout.h"
#include "model/graph.h"
#include "model/omegaconf.h"
#include "model/paths.h"
#include "rewrite/folder_files.h"
#include "support/limits.h"

namespace ckpt {
namespace {

using SlotVisitor = std::function<bool(const std::string&, Value&)>;

void visit_entry_slots(Dict& dict, const SlotVisitor& visit) {
  std::vector<bool> is_removed;
  for (auto& [key, value] : dict.entries) {
    const std::size_t index = is_removed.size();
    is_removed.push_back((is_container(key) && visit("@keys/" + std::to_string(index), key)) ||
                         visit(join_path("", key_name(key, index)), value));
  }
  std::erase_if(dict.entries,
                [&](const Dict::Entry& entry) -> bool { return is_removed[&entry - dict.entries.data()]; });
}

void visit_item_slots(std::vector<Value>& items, const std::string& prefix, const SlotVisitor& visit) {
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (visit(prefix + std::to_string(index), items[index])) held_in(items[index]) = {};
  }
}

/// What holds a node's children.
Value contents_of(const Value& node) {
  if (!is_omegaconf(node)) return node;
  return node["_val"].is_none() ? node["_content"] : node["_val"];
}

}  // namespace

bool is_omegaconf(const Value& value) {
  return value.object() && value.object()->type_name().starts_with("omegaconf.");
}

Value& held_in(Value& slot) {
  Value* held = is_omegaconf(slot) && slot.fields() ? slot.fields()->find("_val") : nullptr;
  return held ? *held : slot;
}

std::vector<EditPlace> places_of(const Rewrite& draft,
                                 const std::function<bool(const FolderFile&)>& is_chosen) {
  const Checkpoint& checkpoint = draft.checkpoint;
  std::vector<EditPlace> places = {{"", checkpoint.root}, {"@metadata", checkpoint.source.metadata}};
  for (std::size_t index = 0; const Value& parent : hidden_parents(checkpoint.root))
    places.push_back({"@parents/" + std::to_string(index++), parent});
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.is_main || file.name == "config.json" || !is_chosen(file)) continue;
    if (file.checkpoint && can_be_mirrored(*file.checkpoint)) {
      const auto copy = std::make_shared<const Checkpoint>(clone(*file.checkpoint));
      places.push_back({file.name, copy->root, true, copy});
    } else if (!file.checkpoint && file.role == FileRole::settings && !file.json.is_none()) {
      places.push_back({file.name, plain(file.json), true});
    }
  }
  return places;
}

void keep_changes(Rewrite& draft, const EditPlace& place) {
  if (!place.is_file) return;
  FolderFile& file = *std::ranges::find(draft.checkpoint.source.folder, place.path, &FolderFile::name);
  if (place.checkpoint) {
    file.checkpoint = place.checkpoint;
    file.is_changed = true;
  } else {
    file.json = place.root;
    draft.edited_json.insert(file.name);
  }
}

void visit_slots(const Value& node, const SlotVisitor& visit) {
  const Value contents = contents_of(node);
  if (Dict* dict = contents.dict()) {
    visit_entry_slots(*dict, visit);
  } else if (Sequence* list = contents.sequence()) {
    visit_item_slots(list->items, "", visit);
  } else if (Object* object = contents.object()) {
    visit_item_slots(object->arguments, "@args/", visit);
    if (!object->keywords.is_none() && visit("@kwargs", object->keywords)) object->keywords = Dict();
    visit_item_slots(object->items, "", visit);
    visit_entry_slots(object->entries, visit);
    if (Dict* attributes = object->state.dict()) {
      visit_entry_slots(*attributes, visit);
    } else if (!object->state.is_none() && visit("@state", object->state)) {
      object->state = {};
    }
  } else if (TensorRecord* record = contents.record()) {
    if (!record->attributes.is_none() && visit("@state", record->attributes)) record->attributes = Dict();
  }
}

void change_settings(Rewrite& draft, const std::function<bool(const std::string&, Dict&)>& change) {
  std::unordered_set<const void*> seen;
  bool has_changed = false;
  const std::function<void(const std::string&, const Value&)> walk = [&](const std::string& path,
                                                                         const Value& node) {
    Dict* settings = contents_of(node).fields();
    if (!settings || !seen.insert(node.identity()).second) return;
    check_nesting(std::ranges::count(path, '/'));
    has_changed = change(path, *settings) || has_changed;
    for (const auto& [key, value] : settings->entries) walk(join_path(path, key_name(key)), value);
  };
  for (const std::string& key : detect_layout(draft.checkpoint).settings)
    walk(key, draft.checkpoint.root[key]);
  walk("@metadata/config", draft.checkpoint.source.metadata["config"]);
  if (draft.checkpoint.source.format == "gguf") walk("@metadata", draft.checkpoint.source.metadata);
  const std::vector<EditPlace> places =
      places_of(draft, [](const FolderFile& file) { return file.name == "generation_config.json"; });
  if (!places.back().is_file) return;
  has_changed = false;
  walk(places.back().path, places.back().root);
  if (has_changed) keep_changes(draft, places.back());
}

}  // namespace ckpt
