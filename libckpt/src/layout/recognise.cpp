#include "layout/recognise.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "model/graph.h"
#include "model/paths.h"
#include "support/strings.h"

namespace ckpt {
namespace {

template <typename Predicate>
bool any_entry(const Value& value, Predicate predicate) {
  return value.fields() && std::ranges::any_of(value.fields()->entries, [&](const Dict::Entry& entry) {
           return predicate(entry.first.text().value_or(""), entry.second);
         });
}

bool is_state_of_one_parameter(const Value& value) {
  return any_entry(value, [](std::string_view key, const Value& state) {
    return state.record() &&
           is_one_of(key, {"exp_avg", "exp_avg_sq", "exp_avg_sq_row", "momentum_buffer", "square_avg"});
  });
}

}  // namespace

void for_each_member(const Value& parent,
                     const std::function<void(const std::string&, const Value&)>& visit) {
  if (const Sequence* list = parent.sequence()) {
    for (std::size_t index = 0; index < list->items.size(); ++index)
      visit(std::to_string(index), list->items[index]);
  } else if (const Dict* fields = parent.fields()) {
    for (const auto& [key, value] : fields->entries) {
      if (key.text() || key.integer()) visit(key_name(key), value);
    }
  }
}

bool is_tensor(const Value& value) {
  const Global* function = value.object() ? value.object()->type.global() : nullptr;
  return value.record() ||
         (function && function->module.starts_with("torch.") && function->name.starts_with("_rebuild_"));
}

bool holds_tensors(const Value& value) {
  std::unordered_set<const void*> seen;
  std::vector<Value> pending = {value};
  bool found = value.record() != nullptr;
  while (!found && !pending.empty()) {
    const Value next = std::move(pending.back());
    pending.pop_back();
    for_each_child(next, [&](const Value& child) {
      found = found || child.record();
      if (!found && is_container(child) && seen.insert(child.identity()).second) pending.push_back(child);
    });
  }
  return found;
}

bool holds_only_tensors(const Value& value) {
  return is_mapping(value) &&
         !any_entry(value, [](std::string_view, const Value& entry) { return !is_tensor(entry); });
}

bool holds_only_arrays(const Value& value) {
  return holds_only_tensors(value) && any_entry(value, [](std::string_view, const Value& entry) {
           return entry.tensor() && is_floating(entry.tensor()->dtype) && entry.tensor()->element_count() > 1;
         });
}

bool is_module(const Value& value) {
  const Object* object = value.object();
  return object && (object->type_name().starts_with("__torch__.") || object->state["_parameters"].fields());
}

bool is_state_dict(const Value& value) {
  if (!is_mapping(value)) return false;
  const bool is_marked = value.object() && value.object()->state["_metadata"].fields();
  return any_entry(value, [&](std::string_view key, const Value& entry) {
    return is_tensor(entry) &&
           (is_marked || (is_one_of(last_part(key, "._"), {"weight", "bias", "kernel", "kernel:0"}) &&
                          (contains(key, ".") || !contains(key, "_"))));
  });
}

bool is_optimizer_state(const Value& value) {
  const Dict* fields = value.fields();
  if (!fields || fields->entries.empty()) return false;
  if (fields->find("param_groups") && fields->find("state")) return true;
  // Or the same with its groups left out: per-parameter states, directly or under "state".
  const Dict* states =
      value["state"].fields() && fields->entries.size() == 1 ? value["state"].fields() : fields;
  return !states->entries.empty() && std::ranges::all_of(states->entries, [](const Dict::Entry& entry) {
    return is_state_of_one_parameter(entry.second);
  });
}

bool has_word(std::string_view key, std::initializer_list<std::string_view> words) {
  const std::string lower = lower_case(key);
  return std::ranges::any_of(split(lower, "_- {"),
                             [&](std::string_view word) { return is_one_of(word, words); });
}

bool names_optimizer(std::string_view key) {
  return has_word(key, {"optimizer", "optimizers", "optimiser", "optim", "opt"});
}

bool names_ema(std::string_view key) {
  return (contains(key, "ema") || contains(key, "EMA") || contains(key, "swa")) &&
         has_word(key, {"ema", "swa"});
}

bool names_bookkeeping(std::string_view key) {
  return has_word(key, {"rng", "scheduler", "schedulers", "loss", "losses", "metrics", "history", "epoch",
                        "acc", "accuracy"}) ||
         contains(key, "random_state");
}

bool is_master_copy(std::string_view path) {
  return std::ranges::any_of(
      std::array{"master", "fp32_groups", "fp32_flat", "fp32_param", "fp32_from_fp16", "main_param"},
      [&](const char* sign) { return contains(path, sign); });
}

std::string without_wrappers(std::string_view name) {
  if (!contains(name, "module.") && !contains(name, "_orig_mod.") && !contains(name, "base_layer."))
    return std::string(name);
  std::string bare = '.' + std::string(name);
  for (std::size_t before = 0; before != bare.size();) {
    before = bare.size();
    for (const char* wrapper :
         {"._orig_mod.", "._fsdp_wrapped_module.", "._checkpoint_wrapped_module.", ".base_layer."}) {
      bare = replace_all(bare, wrapper, ".");
    }
    if (bare.starts_with(".module.")) bare.erase(0, std::string_view(".module").size());
  }
  return bare.substr(1);
}

}  // namespace ckpt
