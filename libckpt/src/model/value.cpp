#include "ckpt/value.h"

#include <algorithm>

#include "model/paths.h"
#include "support/strings.h"

namespace ckpt {
namespace {

// A file can nest a million lists, and destructors that recursed through them would overflow the stack.
// Nodes that die deep inside another's destructor wait for the outermost one instead.
struct Graveyard {
  int depth = 0;
  std::vector<std::shared_ptr<void>>* postponed = nullptr;
};
thread_local Graveyard graveyard;

template <typename Element>
struct NodeAllocator : std::allocator<Element> {
  template <typename Other>
  struct rebind {                        // NOLINT(readability-identifier-naming): the standard's name
    using other = NodeAllocator<Other>;  // NOLINT(readability-identifier-naming)
  };

  NodeAllocator() = default;
  template <typename Other>
  NodeAllocator(const NodeAllocator<Other>&) {}

  template <typename Node>
  void destroy(Node* node) {
    constexpr int deepest = 100;
    if (graveyard.depth == deepest) {
      graveyard.postponed->push_back(std::make_shared<Node>(std::move(*node)));
      return std::destroy_at(node);
    }
    std::vector<std::shared_ptr<void>> postponed;
    if (graveyard.depth++ == 0) graveyard.postponed = &postponed;
    std::destroy_at(node);
    while (!postponed.empty()) {
      const auto next = std::move(postponed.back());
      postponed.pop_back();
    }
    if (--graveyard.depth == 0) graveyard.postponed = nullptr;
  }
};

template <typename Node>
std::shared_ptr<Node> share(Node&& node) {
  return std::allocate_shared<Node>(NodeAllocator<Node>(), std::forward<Node>(node));
}

bool is_key(const Value& key, std::string_view name) {
  if (const auto text = key.text()) return *text == name;
  return key.integer() && key.integer() == parse_integer(name);
}

}  // namespace

Value::Value(std::string text) : Value(String{String::Kind::text, std::move(text)}) {}
Value::Value(String string) : node_(std::make_shared<const String>(std::move(string))) {}
Value::Value(Global global) : node_(std::make_shared<const Global>(std::move(global))) {}
Value::Value(Sequence sequence) : node_(share(std::move(sequence))) {}
Value::Value(Dict dict) : node_(share(std::move(dict))) {}
Value::Value(Object object) : node_(share(std::move(object))) {}
Value::Value(Tensor tensor) : Value(TensorRecord{.tensor = std::move(tensor)}) {}
Value::Value(TensorRecord record) : node_(share(std::move(record))) {}

std::optional<bool> Value::boolean() const {
  if (const auto* flag = std::get_if<bool>(&node_)) return *flag;
  return std::nullopt;
}

std::optional<std::int64_t> Value::integer() const {
  if (const auto* whole = std::get_if<std::int64_t>(&node_)) return *whole;
  return std::nullopt;
}

std::optional<double> Value::number() const {
  if (const auto* real = std::get_if<double>(&node_)) return *real;
  if (const auto whole = integer()) return static_cast<double>(*whole);
  return std::nullopt;
}

std::optional<std::string_view> Value::text() const {
  const String* run = string();
  if (run && (run->kind == String::Kind::text || run->kind == String::Kind::python2)) return run->data;
  return std::nullopt;
}

Tensor* Value::tensor() const { return record() ? &record()->tensor : nullptr; }

Dict* Value::fields() const {
  Object* instance = object();
  if (!instance) return dict();
  const Global* type = instance->type.global();
  if (!instance->entries.entries.empty() ||
      (type && type->name == "OrderedDict" && type->module == "collections"))
    return &instance->entries;
  return instance->state.dict();
}

Value Value::operator[](std::string_view key) const {
  if (const Sequence* list = sequence()) {
    const auto index = parse_integer(key);
    return index && *index >= 0 && *index < std::ssize(list->items) ? list->items[*index] : Value();
  }
  const Value* found = fields() ? fields()->find(key) : nullptr;
  return found ? *found : Value();
}

Value Value::at(std::string_view path) const {
  Value value = *this;
  for (const std::string& key : split_path(path)) value = value[key];
  return value;
}

const void* Value::identity() const {
  return std::visit(
      [](const auto& node) -> const void* {
        if constexpr (requires { node.get(); }) return node.get();
        return nullptr;
      },
      node_);
}

const Value* Dict::find(std::string_view key) const {
  // From the back, because a later entry replaces an earlier one in Python.
  const auto found = std::find_if(entries.rbegin(), entries.rend(),
                                  [&](const Entry& entry) { return is_key(entry.first, key); });
  return found == entries.rend() ? nullptr : &found->second;
}

Value* Dict::find(std::string_view key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

void Dict::set(std::string_view key, Value value) {
  if (Value* existing = find(key)) {
    *existing = std::move(value);
  } else {
    entries.emplace_back(key, std::move(value));
  }
}

bool Dict::erase(std::string_view key) {
  return std::erase_if(entries, [&](const Entry& entry) { return is_key(entry.first, key); }) > 0;
}

std::string Object::type_name() const { return type.global() ? type.global()->qualified() : ""; }

Value make_list(std::vector<Value> items) { return Sequence{Sequence::Kind::list, std::move(items)}; }

Value make_tuple(std::vector<Value> items) { return Sequence{Sequence::Kind::tuple, std::move(items)}; }

Value make_ordered_dict(Dict entries) {
  return Object{.type = Global{"collections", "OrderedDict"}, .entries = std::move(entries)};
}

Value make_namespace(Dict attributes) {
  return Object{.construction = Object::Construction::allocate,
                .type = Global{"argparse", "Namespace"},
                .state = std::move(attributes)};
}

}  // namespace ckpt
