#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "layout/layout.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/literal.h"
#include "model/paths.h"
#include "support/limits.h"
#include "support/spelling.h"
#include "support/strings.h"
#include "surgery/edits.h"
#include "surgery/places.h"

namespace ckpt {
namespace {

/// Reads the text in the light of the old value: `data=7` stays a string, `lr=1` a float, and `langs=en,de` a
/// list.
Value interpret(const std::string& text, const Value& old) {
  const std::size_t quote = text.find_first_of("'\"");
  const bool is_quoted =
      quote != text.npos && is_one_of(lower_case(text.substr(0, quote)), {"", "r", "u", "b", "br", "rb"});
  if (old.text() && !is_quoted && text != "None") return text;
  if (old["0"].text() && text.find_first_of("[(") != 0 && !is_quoted && text != "None") {
    const std::vector<std::string_view> words = split(text, ",");
    return make_list({words.begin(), words.end()});
  }
  Value value;
  try {
    value = parse_literal(text);
  } catch (const Error& error) {
    if (is_quoted || (!old.is_none() && !old.text())) {
      throw Error(fmt::format("'{}' cannot replace {}: {}; to make it a string, put it in quotes", text,
                              repr(old), error.what()));
    }
    return text;
  }
  if (old.number() && !old.integer() && value.integer()) return *value.number();
  return old.sequence() && value.number() ? make_list({value}) : value;
}

void assign(Value& slot, const std::string& text) {
  const Value value = interpret(text, plain(slot));
  if (!is_omegaconf(slot)) {
    slot = value;
  } else if (Value* held = slot.fields() ? slot.fields()->find("_val") : nullptr;
             held && !is_container(value)) {
    *held = value;
  } else {
    throw Error(
        "a list or group inside an OmegaConf tree cannot be replaced whole; set its items by path, as in "
        "cfg/optimization/lr/0, or first make it plain with `ckpt convert --weights-only`");
  }
}

/// Finds every setting whose path ends in `suffix`: fairseq repeats a flag in several groups.
void find_by_name(const Value& node, const std::string& path, const std::string& suffix,
                  std::unordered_set<const void*>& seen, std::vector<std::string>& paths) {
  if (!is_container(node) || !seen.insert(node.identity()).second) return;
  check_nesting(std::ranges::count(path, '/'));
  visit_slots(node, [&](const std::string& name, const Value& child) {
    const std::string child_path = path + '/' + name;
    if (child_path.ends_with(suffix)) {
      paths.push_back(child_path);
    } else if (!name.starts_with('@')) {
      find_by_name(child, child_path, suffix, seen, paths);
    }
    return false;
  });
}

std::vector<std::string> paths_of(const Checkpoint& checkpoint, const std::vector<EditPlace>& places,
                                  const std::string& key) {
  if (contains(key, "/")) return {key};
  std::vector<std::string> paths;
  std::unordered_set<const void*> seen;
  const std::string suffix = '/' + replace_all(key, ".", "/");
  for (const std::string& root : detect_layout(checkpoint).settings)
    find_by_name(checkpoint.root[root], root, suffix, seen, paths);
  for (const EditPlace& place : places) {
    if (is_one_of(place.path, {"@metadata", "generation_config.json", "adapter_config.json"}))
      find_by_name(place.root, place.path, suffix, seen, paths);
  }
  if (paths.empty()) {
    visit_slots(checkpoint.root, [&](const std::string& name, const Value&) {
      if (is_spelling_of(key, name) || name == join_path("", key)) paths.push_back(name);
      return false;
    });
  }
  if (paths.empty()) {
    throw Error(fmt::format(
        "it has no setting {}; `ckpt config --all` lists them, and a full path such as cfg/model/{} adds one",
        key, key));
  }
  return paths;
}

/// `rest` is what is left of `path` below `node`.
void set_below(const Value& node, std::string_view rest, const std::string& path, const std::string& text) {
  check_nesting(std::ranges::count(rest, '/'));
  bool is_found = false;
  visit_slots(node, [&](const std::string& name, Value& slot) {
    // A name such as `@args/0` spans two keys.
    std::size_t end = rest.find('/');
    if (end != rest.npos && contains(name, "/")) end = rest.find('/', end + 1);
    if (is_found || !is_spelling_of(rest.substr(0, end), name)) return false;
    is_found = true;
    if (end != rest.npos) {
      set_below(slot, rest.substr(end + 1), path, text);
    } else if (holds_tensors(slot)) {
      throw Error(path + " holds tensors, and is no setting");
    } else {
      assign(slot, text);
    }
    return false;
  });
  if (is_found) return;
  if (contains(rest, "/"))
    throw Error(fmt::format("it has no {} on the way to {}; `ckpt config --all` lists the paths",
                            rest.substr(0, rest.find('/')), path));
  if (!node.fields() || is_omegaconf(node) || rest.empty()) {
    throw Error(fmt::format(
        "{} cannot be added there; an OmegaConf tree takes new keys after `ckpt convert --weights-only`",
        path));
  }
  node.fields()->set(split_path(rest).front(), interpret(text, {}));
}

}  // namespace

void set_setting(Rewrite& draft, const std::string& key, const std::string& text) {
  const std::vector<EditPlace> places = places_of(draft, [&](const FolderFile& file) {
    return file.json.dict() ? !file.checkpoint : key.starts_with(file.name + '/');
  });
  const std::vector<std::string> paths = paths_of(draft.checkpoint, places, key);
  for (const std::string& path : paths) {
    const auto named = std::ranges::find_if(places, [&](const EditPlace& each) { return each.holds(path); });
    const EditPlace& place = named == places.end() ? places.front() : *named;
    set_below(place.root, std::string_view(path).substr(place.path.empty() ? 0 : place.path.size() + 1), path,
              text);
    keep_changes(draft, place);
  }
  draft.notes.push_back(fmt::format("Set {} to {}.", join(paths, ", "), text));
}

}  // namespace ckpt
