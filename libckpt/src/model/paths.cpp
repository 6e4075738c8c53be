#include "model/paths.h"

#include <array>
#include <unordered_map>
#include <unordered_set>

#include "model/graph.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using NamedVisitor = std::function<void(const std::string&, const Value&)>;

bool needs_escaping(std::string_view key) { return key.find('~') != key.npos || key.find('/') != key.npos; }

std::string escaped(std::string_view key) {
  if (!needs_escaping(key)) return std::string(key);
  return replace_all(replace_all(key, "~", "~0"), "/", "~1");
}

void visit_entries(const Dict& dict, const NamedVisitor& visit) {
  for (std::size_t index = 0; const auto& [key, value] : dict.entries) {
    // A pickled optimizer keys its state by the parameters themselves.
    if (key.record() || key.object() || key.sequence()) visit("@keys/" + std::to_string(index), key);
    const bool is_plain = key.text() && !needs_escaping(*key.text());
    is_plain ? visit(key.string()->data, value) : visit(escaped(key_name(key, index)), value);
    ++index;
  }
}

void visit_items(const std::vector<Value>& items, const std::string& prefix, const NamedVisitor& visit) {
  for (std::size_t index = 0; index < items.size(); ++index)
    visit(prefix + std::to_string(index), items[index]);
}

/// Names the parts of a sparse tensor, which is pickled as a call.
bool visit_sparse_parts(const Object& object, const NamedVisitor& visit) {
  if (object.arguments.size() != 2 || object.type_name() != "torch._utils._rebuild_sparse_tensor")
    return false;
  const Sequence* parts = object.arguments[1].sequence();
  if (!parts || parts->items.size() < 3 || parts->items.size() > 4) return false;
  constexpr std::array coordinate = {"indices", "values", "size", "is_coalesced"};
  constexpr std::array compressed = {"compressed_indices", "plain_indices", "values", "size"};
  const auto& names = parts->items[2].record() ? compressed : coordinate;
  visit("layout", object.arguments[0]);
  for (std::size_t index = 0; index < parts->items.size(); ++index) visit(names[index], parts->items[index]);
  return true;
}

using Holders = std::unordered_set<const void*>;
using TensorVisitor = std::function<void(const std::string&, const Value&, std::span<const Value>)>;

/// Counts the paths to tensors in linear time, but for those that follow a cycle backwards.
class PathCounter {
 public:
  explicit PathCounter(const Holders& holders) : holders_(holders) {}

  bool met_one_again = false;

  /// Throws once they pass the limit.
  std::uint64_t count(const Value& value, std::size_t depth) {
    std::uint64_t paths = value.record() ? 1 : 0;
    if (!may_hold_values(value) || !holders_.contains(value.identity())) return paths;
    if (const auto [known, is_new] = counts_.try_emplace(value.identity(), 0); !is_new) {
      met_one_again = true;
      return known->second;
    }
    check_nesting(depth);
    for_each_child(value, [&](const Value& child) { check_tensor_names(paths += count(child, depth + 1)); });
    return counts_[value.identity()] = paths;
  }

 private:
  const Holders& holders_;
  std::unordered_map<const void*, std::uint64_t> counts_;
};

void walk_paths(const Value& root, const Holders& holders, const TensorVisitor& visit) {
  std::unordered_set<const void*> open;
  std::vector<Value> ancestors;
  std::string path;
  std::uint64_t names = 0;
  std::uint64_t steps = 0;
  std::uint64_t path_bytes = 0;

  const NamedVisitor enter = [&](const std::string& name, const Value& value) {
    // Cycles can multiply paths that never arrive at a tensor, so steps are limited as well as names.
    if (++steps > 2 * max_pickle_values) check_tensor_names(steps);
    path_bytes += name.size();
    if (path_bytes > max_path_bytes) throw Error("its tensor names together pass the limit of 500 MB");
    const bool holds_tensors = may_hold_values(value) && holders.contains(value.identity());
    if (holds_tensors ? open.contains(value.identity()) : !value.record()) return;

    const std::size_t parent_length = path.size();
    path.append(ancestors.size() > 1 ? "/" : "").append(name);
    if (value.record()) {
      path_bytes += parent_length;
      check_tensor_names(++names);
      visit(path, value, ancestors);
    }
    if (holds_tensors) {
      open.insert(value.identity());
      ancestors.push_back(value);
      check_nesting(ancestors.size());
      for_each_named_child(value, enter);
      ancestors.pop_back();
      open.erase(value.identity());
    }
    path.resize(parent_length);
  };
  enter("", root);
}

}  // namespace

std::string join_path(std::string_view parent, std::string_view key) {
  return parent.empty() ? escaped(key) : std::string(parent) + '/' + escaped(key);
}

std::vector<std::string> split_path(std::string_view path) {
  std::vector<std::string> keys;
  if (path.empty()) return keys;
  for (const std::string_view key : split(path, "/")) {
    keys.push_back(contains(key, "~") ? replace_all(replace_all(key, "~1", "/"), "~0", "~")
                                      : std::string(key));
  }
  return keys;
}

std::string key_name(const Value& key, std::size_t index) {
  if (const auto text = key.text()) return std::string(*text);
  if (const auto number = key.integer()) return std::to_string(*number);
  return key.record() || key.object() ? '@' + std::to_string(index) : repr(key);
}

void for_each_named_child(const Value& parent, const NamedVisitor& visit) {
  const auto visit_present = [&](const char* name, const Value& value) {
    if (!value.is_none() && !value.global()) visit(name, value);
  };
  if (const Dict* dict = parent.dict()) {
    visit_entries(*dict, visit);
  } else if (const Sequence* sequence = parent.sequence()) {
    visit_items(sequence->items, "", visit);
  } else if (const Object* object = parent.object()) {
    visit_present("@type", object->type);
    if (!visit_sparse_parts(*object, visit)) visit_items(object->arguments, "@args/", visit);
    visit_present("@kwargs", object->keywords);
    visit_items(object->items, "", visit);
    visit_entries(object->entries, visit);
    if (const Dict* attributes = object->state.dict()) {
      visit_entries(*attributes, visit);
    } else {
      visit_present("@state", object->state);
    }
  } else if (const TensorRecord* record = parent.record()) {
    visit_present("@quantizer", record->quantizer);
    visit_present("@type", record->subclass);
    visit_present("@state", record->attributes);
  }
}

void for_each_tensor(const Value& root, const TensorVisitor& visit) {
  // Skipping the other containers keeps shared settings from multiplying paths.
  const Holders holders = tensor_holders(root);
  PathCounter counter(holders);
  counter.count(root, 0);
  // Where references multiply the paths, the limits are tried before `visit` builds anything.
  if (counter.met_one_again)
    walk_paths(root, holders, [](const std::string&, const Value&, std::span<const Value>) {});
  walk_paths(root, holders, visit);
}

}  // namespace ckpt
