#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "layout/layout.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/literal.h"
#include "model/paths.h"
#include "support/limits.h"
#include "support/strings.h"
#include "surgery/edits.h"

namespace ckpt {
namespace {

bool is_omegaconf(const Value& value) {
  return value.object() && value.object()->type_name().starts_with("omegaconf.");
}

/// What holds the children of a settings node: OmegaConf keeps them one level down.
Value contents_of(const Value& node) {
  if (!is_omegaconf(node)) return node;
  return node["_val"].is_none() ? node["_content"] : node["_val"];
}

Value* slot_in(const Value& node, const std::string& key) {
  const Value contents = contents_of(node);
  if (contents.fields()) return contents.fields()->find(key);
  const auto index = parse_integer(key);
  Sequence* list = contents.sequence();
  return list && index >= 0 && *index < std::ssize(list->items) ? &list->items[*index] : nullptr;
}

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
  for_each_member(contents_of(node), [&](const std::string& key, const Value& child) {
    const std::string child_path = join_path(path, key);
    if (child_path.ends_with(suffix)) {
      paths.push_back(child_path);
    } else {
      find_by_name(child, child_path, suffix, seen, paths);
    }
  });
}

std::vector<std::string> paths_of(const Checkpoint& checkpoint, const std::string& key) {
  if (contains(key, "/")) return {key};
  std::vector<std::string> paths;
  std::unordered_set<const void*> seen;
  const std::string suffix = '/' + replace_all(key, ".", "/");
  for (const std::string& root : detect_layout(checkpoint).settings)
    find_by_name(checkpoint.root[root], root, suffix, seen, paths);
  find_by_name(checkpoint.source.metadata, "@metadata", suffix, seen, paths);
  if (paths.empty() && slot_in(checkpoint.root, key)) paths.push_back(join_path("", key));
  if (paths.empty()) {
    throw Error(fmt::format(
        "it has no setting {}; `ckpt config --all` lists them, and a full path such as cfg/model/{} adds one",
        key, key));
  }
  return paths;
}

void set_at(const Checkpoint& checkpoint, const std::string& path, const std::string& text) {
  std::vector<std::string> keys = split_path(path);
  const std::string last = keys.back();
  keys.pop_back();
  Value node = checkpoint.root;
  for (const std::string& key : keys) {
    const Value* child = key == "@metadata" ? &checkpoint.source.metadata : slot_in(node, key);
    if (!child)
      throw Error(
          fmt::format("it has no {} on the way to {}; `ckpt config --all` lists the paths", key, path));
    node = Value(*child);
  }
  if (Value* slot = slot_in(node, last)) {
    if (holds_tensors(*slot)) throw Error(path + " holds tensors, and is no setting");
    assign(*slot, text);
  } else if (node.fields() && !is_omegaconf(node)) {
    node.fields()->set(last, interpret(text, {}));
  } else {
    throw Error(fmt::format(
        "{} cannot be added there; an OmegaConf tree takes new keys after `ckpt convert --weights-only`",
        path));
  }
}

}  // namespace

void set_setting(Rewrite& draft, const std::string& key, const std::string& text) {
  const std::vector<std::string> paths = paths_of(draft.checkpoint, key);
  for (const std::string& path : paths) set_at(draft.checkpoint, path, text);
  draft.notes.push_back(fmt::format("Set {} to {}.", join(paths, ", "), text));
}

}  // namespace ckpt
