#include "model/omegaconf.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "model/graph.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool is_config_node(const Value& value) {
  const Global* type = value.object() ? value.object()->type.global() : nullptr;
  return type && type->module.starts_with("omegaconf.") && value.fields() && value.fields()->find("_parent");
}

/// The nodes that can be reached without going up to a parent.
std::vector<Value> visible_nodes(const Value& root) {
  std::vector<Value> nodes;
  std::unordered_set<const void*> seen;
  for (std::vector<Value> pending = {root}; !pending.empty();) {
    const Value next = std::move(pending.back());
    pending.pop_back();
    if (!is_container(next) || next.record() || !seen.insert(next.identity()).second) continue;
    if (is_config_node(next)) {
      nodes.push_back(next);
      pending.push_back(next["_content"]);
    } else {
      for_each_child(next, [&](const Value& child) { pending.push_back(child); });
    }
  }
  return nodes;
}

Value top_of(Value node) {
  for (std::size_t depth = 0; is_config_node(node["_parent"]); node = node["_parent"]) check_nesting(++depth);
  return node;
}

std::vector<Value> orphans(const Value& root) {
  std::vector<Value> nodes = visible_nodes(root);
  std::unordered_set<const void*> visible;
  for (const Value& node : nodes) visible.insert(node.identity());
  std::erase_if(nodes, [&](const Value& node) {
    return !is_config_node(node["_parent"]) || visible.contains(node["_parent"].identity());
  });
  return nodes;
}

class Resolver {
 public:
  /// The node's own value, or the node that stands for it. Null if that is not in the file.
  std::optional<Value> resolve(const Value& node) {
    const Value stored = payload_of(node);
    const std::string_view text = stored.text().value_or("");
    if (!contains(text, "${")) return stored.dict() || stored.sequence() ? node : stored;
    // A few references to references could otherwise spell out gigabytes, or go round for ever.
    constexpr std::size_t deepest = 32;
    if (depth_ >= deepest || spent_ > max_json_bytes) return std::nullopt;
    ++depth_;
    std::optional<Value> result = expand(node, text);
    --depth_;
    return result;
  }

  static Value payload_of(const Value& node) {
    return node[node.fields()->find("_val") ? "_val" : "_content"];
  }

 private:
  std::optional<Value> expand(const Value& node, std::string_view text) {
    std::string joined;
    for (std::size_t open = text.find("${"); open != text.npos; open = text.find("${")) {
      const std::size_t close = text.find('}', open);
      if (close == text.npos) return std::nullopt;
      std::optional<Value> value = look_up(node, text.substr(open + 2, close - open - 2));
      if (!value || (joined.empty() && open == 0 && close + 1 == text.size())) return value;
      joined.append(text.substr(0, open)).append(value->text() ? *value->text() : repr(plain(*value)));
      spent_ += joined.size();
      text.remove_prefix(close + 1);
    }
    return joined.append(text);
  }

  std::optional<Value> look_up(const Value& node, std::string_view key) {
    spent_ += 100;
    if (key.find_first_of(":$") != key.npos) return std::nullopt;
    Value place = key.starts_with('.') ? node : top_of(node);
    for (; key.starts_with('.'); key.remove_prefix(1)) place = place["_parent"];
    const std::string path = replace_all(replace_all(key, "[", "."), "]", "");
    for (const std::string_view part : split(path, ".")) {
      const Value child = place["_content"][part];
      const std::optional<Value> found = is_config_node(child) ? resolve(child) : std::nullopt;
      if (!found) return std::nullopt;
      place = *found;
    }
    return place;
  }

  std::size_t depth_ = 0;
  std::uint64_t spent_ = 0;
};

}  // namespace

std::vector<std::string> resolve_interpolations(const Value& root) {
  std::vector<std::string> unresolved;
  Resolver resolver;
  for (const Value& node : visible_nodes(root)) {
    const Value stored = Resolver::payload_of(node);
    if (!contains(stored.text().value_or(""), "${")) continue;
    if (const std::optional<Value> value = resolver.resolve(node)) {
      node.fields()->set(node.fields()->find("_val") ? "_val" : "_content", plain(*value));
    } else {
      unresolved.emplace_back(*stored.text());
    }
  }
  return unresolved;
}

std::vector<Value> hidden_parents(const Value& root) {
  std::vector<Value> tops;
  std::unordered_set<const void*> seen;
  for (const Value& orphan : orphans(root)) {
    if (Value top = top_of(orphan); seen.insert(top.identity()).second) tops.push_back(std::move(top));
  }
  return tops;
}

void detach_from_hidden_parents(const Value& root) {
  const std::vector<Value> parts = orphans(root);
  resolve_interpolations(make_list(parts));
  for (const Value& part : parts) part.fields()->set("_parent", {});
}

}  // namespace ckpt
