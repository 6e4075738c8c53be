#include "model/graph.h"

#include <unordered_map>
#include <unordered_set>

#include "support/flat_map.h"
#include "support/limits.h"

namespace ckpt {
namespace {

Value shallow_copy(const Value& container) {
  if (container.dict()) return *container.dict();
  if (container.sequence()) return *container.sequence();
  if (container.object()) return *container.object();
  return *container.record();
}

template <typename Visit>
void visit_children(const Value& parent, Visit&& visit) {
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

class ContainerWalk {
 public:
  explicit ContainerWalk(const std::function<void(const Value&)>& visit) : visit_(visit) {}

  void operator()(const Value& value) {
    if (is_container(value)) enter(value);
  }

 private:
  void enter(const Value& value) {
    if (CycleCollector::owners_of(value) > 1 && !seen_.insert(value.identity())) return;
    if (!value.record()) check_nesting(depth_ + 1);
    check_nesting(depth_++);
    visit_(value);
    visit_children(value, *this);
    --depth_;
  }

  const std::function<void(const Value&)>& visit_;
  FlatSet<const void*> seen_;
  std::size_t depth_ = 0;
};

Checkpoint clone_where(const Checkpoint& original, bool (*is_copied)(const Value&)) {
  Checkpoint copy{std::make_shared<CycleCollector>(), original.root, original.source};
  FlatMap<const void*, Value> copies;
  std::vector<Value> unfinished;
  const auto replace = [&](Value& value) {
    if (!is_copied(value)) return;
    // The original's parent and its copy are two owners, so with no more it has no other parent.
    if (CycleCollector::owners_of(value) <= 2) {
      value = unfinished.emplace_back(shallow_copy(value));
      return;
    }
    const auto [twin, is_new] = copies.try_emplace(value.identity());
    if (is_new) {
      twin = unfinished.emplace_back(shallow_copy(value));
    } else {
      copy.collector->watch(twin);
    }
    value = twin;
  };
  replace(copy.root);
  replace(copy.source.metadata);
  while (!unfinished.empty()) {
    const Value next = std::move(unfinished.back());
    unfinished.pop_back();
    visit_children(next, replace);
  }
  return copy;
}

}  // namespace

void for_each_child(const Value& parent, const std::function<void(Value&)>& visit) {
  visit_children(parent, visit);
}

void for_each_container(const Value& root, const std::function<void(const Value&)>& visit) {
  ContainerWalk walk(visit);
  walk(Value(root));  // a copy, since `root` may lie inside what it holds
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
    visit_children(parent, [&](const Value& child) {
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

Checkpoint clone(const Checkpoint& original) { return clone_where(original, is_container); }

Checkpoint clone_around_tensors(const Checkpoint& original) { return clone_where(original, may_hold_values); }

void CycleCollector::watch(const Value& value) {
  if (is_container(value) && (watched_.empty() || watched_.back().identity() != value.identity()))
    watched_.push_back(value);
}

long CycleCollector::owners_of(const Value& value) {
  const auto count = [](const auto& pointer) -> long {
    if constexpr (requires { pointer.use_count(); }) return pointer.use_count();
    return 0;
  };
  return std::visit(count, value.node_);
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
    if (!may_hold_values(value)) return;
    const auto [slot, is_new] = nodes.try_emplace(value.identity(), Node{value});
    ++slot->second.known_owners;
    if (is_new) pending.push_back(&slot->second);
  };
  for (const Value& value : watched_) count_owner(value);
  drain(count_owner);

  const auto keep = [&](const Value& value) {
    if (!may_hold_values(value)) return;
    Node& node = nodes.at(value.identity());
    if (!std::exchange(node.alive, true)) pending.push_back(&node);
  };
  // NOLINTBEGIN(bugprone-nondeterministic-pointer-iteration-order): any order gives the same result
  for (const auto& [identity, node] : nodes) {
    if (owners_of(node.value) > node.known_owners) keep(node.value);
  }
  drain(keep);

  for (const auto& [identity, node] : nodes) {
    if (!node.alive) for_each_child(node.value, [](Value& child) { child = {}; });
  }
  // NOLINTEND(bugprone-nondeterministic-pointer-iteration-order)
}

}  // namespace ckpt
