#include "model/graph.h"

#include <unordered_map>
#include <unordered_set>

#include "support/limits.h"

namespace ckpt {
namespace {

Value shallow_copy(const Value& container) {
  if (container.dict()) return *container.dict();
  if (container.sequence()) return *container.sequence();
  if (container.object()) return *container.object();
  return *container.record();
}

}  // namespace

void for_each_child(const Value& parent, const std::function<void(Value&)>& visit) {
  const auto visit_entries = [&](Dict& dict) {
    for (auto& [key, value] : dict.entries) {
      visit(key);
      visit(value);
    }
  };
  if (Dict* dict = parent.dict()) {
    visit_entries(*dict);
  } else if (Sequence* sequence = parent.sequence()) {
    for (Value& item : sequence->items) visit(item);
  } else if (Object* object = parent.object()) {
    visit(object->type);
    for (Value& argument : object->arguments) visit(argument);
    visit(object->keywords);
    for (Value& item : object->items) visit(item);
    visit_entries(object->entries);
    visit(object->state);
  } else if (TensorRecord* record = parent.record()) {
    visit(record->quantizer);
    visit(record->subclass);
    visit(record->attributes);
  }
}

void for_each_container(const Value& root, const std::function<void(const Value&)>& visit) {
  std::unordered_set<const void*> seen;
  std::size_t depth = 0;
  const std::function<void(Value&)> enter = [&](const Value& value) {
    if (!is_container(value) || !seen.insert(value.identity()).second) return;
    if (!value.record()) check_nesting(depth + 1);
    check_nesting(depth++);
    visit(value);
    for_each_child(value, enter);
    --depth;
  };
  Value start = root;
  enter(start);
}

std::vector<TensorRecord*> all_records(const Value& root) {
  std::vector<TensorRecord*> records;
  for_each_container(root, [&](const Value& value) {
    if (value.record()) records.push_back(value.record());
  });
  return records;
}

std::unordered_set<const void*> tensor_holders(const Value& root) {
  std::unordered_multimap<const void*, const void*> parents;
  std::vector<const void*> pending;
  for_each_container(root, [&](const Value& parent) {
    bool holds_tensor = false;
    for_each_child(parent, [&](const Value& child) {
      if (child.record()) {
        holds_tensor = true;
      } else if (is_container(child)) {
        parents.emplace(child.identity(), parent.identity());
      }
    });
    if (holds_tensor) pending.push_back(parent.identity());
  });
  std::unordered_set<const void*> holders;
  while (!pending.empty()) {
    const void* holder = pending.back();
    pending.pop_back();
    if (!holders.insert(holder).second) continue;
    for (auto [edge, end] = parents.equal_range(holder); edge != end; ++edge) pending.push_back(edge->second);
  }
  return holders;
}

Checkpoint clone(const Checkpoint& original) {
  Checkpoint copy{std::make_shared<CycleCollector>(), original.root, original.source};
  std::unordered_map<const void*, Value> copies;
  std::vector<Value> unfinished;
  const auto replace = [&](Value& value) {
    if (!is_container(value)) return;
    const auto [slot, is_new] = copies.try_emplace(value.identity());
    if (is_new) {
      slot->second = unfinished.emplace_back(shallow_copy(value));
    } else {
      copy.collector->watch(slot->second);
    }
    value = slot->second;
  };
  replace(copy.root);
  replace(copy.source.metadata);
  while (!unfinished.empty()) {
    const Value next = std::move(unfinished.back());
    unfinished.pop_back();
    for_each_child(next, replace);
  }
  return copy;
}

void CycleCollector::watch(const Value& value) {
  if (is_container(value)) watched_.push_back(value);
}

CycleCollector::~CycleCollector() {
  struct Node {
    Value value;
    long known_owners = 1;  // this struct is one
    bool alive = false;
  };
  std::unordered_map<const void*, Node> nodes;
  std::vector<Node*> pending;
  const auto drain = [&](const std::function<void(Value&)>& visit) {
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      for_each_child(node->value, visit);
    }
  };

  const auto count_owner = [&](const Value& value) {
    if (!is_container(value)) return;
    const auto [slot, is_new] = nodes.try_emplace(value.identity(), Node{value});
    ++slot->second.known_owners;
    if (is_new) pending.push_back(&slot->second);
  };
  for (const Value& value : watched_) count_owner(value);
  drain(count_owner);

  const auto keep = [&](const Value& value) {
    if (!is_container(value)) return;
    Node& node = nodes.at(value.identity());
    if (!std::exchange(node.alive, true)) pending.push_back(&node);
  };
  const auto owners = [](const auto& pointer) -> long {
    if constexpr (requires { pointer.use_count(); }) return pointer.use_count();
    return 0;
  };
  // NOLINTBEGIN(bugprone-nondeterministic-pointer-iteration-order): any order gives the same result
  for (const auto& [identity, node] : nodes) {
    if (std::visit(owners, node.value.node_) > node.known_owners) keep(node.value);
  }
  drain(keep);

  for (const auto& [identity, node] : nodes) {
    if (!node.alive) for_each_child(node.value, [](Value& child) { child = {}; });
  }
  // NOLINTEND(bugprone-nondeterministic-pointer-iteration-order)
}

}  // namespace ckpt
