#include "torch/weights_only.h"

#include <fmt/format.h>

#include <map>
#include <unordered_set>

#include "ckpt/text.h"
#include "model/graph.h"
#include "model/omegaconf.h"
#include "model/paths.h"
#include "rewrite/steps.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The kinds of value that have a close relative that PyTorch accepts.
void replace_near_misses(const Value& root) {
  for_each_container(root, [](const Value& container) {
    if (TensorRecord* record = container.record(); record && record->kind == TensorRecord::Kind::numpy) {
      *record = TensorRecord{.tensor = record->tensor};
    }
    if (Sequence* set = container.sequence(); set && set->kind == Sequence::Kind::frozenset)
      set->kind = Sequence::Kind::tuple;
    for_each_child(container, [](Value& child) {
      const String* string = child.string();
      if (!string || string->kind != String::Kind::python2) return;
      child = String{valid_utf8(string->data) == string->data ? String::Kind::text : String::Kind::bytes,
                     string->data};
    });
  });
}

/// Each class that is still in the way, with the first place that has it.
std::map<std::string, std::string> refused_classes(const Value& root) {
  std::map<std::string, std::string> refused;
  std::unordered_set<const void*> seen;
  std::size_t depth = 0;
  const std::function<void(const std::string&, const Value&)> visit = [&](const std::string& path,
                                                                          const Value& value) {
    const Value& type = value.object()   ? value.object()->type
                        : value.record() ? value.record()->subclass
                                         : value;
    if (type.global() && !is_weights_only_import(type.global()->qualified())) {
      refused.emplace(type.global()->qualified(), path.empty() ? "the top" : path);
    } else if (is_container(value) && seen.insert(value.identity()).second) {
      check_nesting(depth++);
      for_each_named_child(value, [&](const std::string& name, const Value& child) {
        visit(path.empty() ? name : path + '/' + name, child);
      });
      --depth;
    }
  };
  visit("", root);
  return refused;
}

}  // namespace

void make_weights_only(Rewrite& draft) {
  const Framework& framework = framework_of(draft.checkpoint);
  if (framework.make_settings_plain) framework.make_settings_plain(draft);
  Value& root = draft.checkpoint.root;
  if (!framework.resolves_references) {
    if (const std::vector<std::string> open = resolve_interpolations(root); !open.empty()) {
      throw Error(
          fmt::format("only the program that saved it can resolve {} in its settings", list_some(open)),
          Hint{"give those settings their values with `ckpt edit --set`"});
    }
  }
  root = plain(root);
  replace_near_misses(root);
  std::vector<std::string> obstacles;
  for (const auto& [type, path] : refused_classes(root))
    obstacles.push_back(fmt::format("{} at {}", type, path));
  if (!obstacles.empty()) {
    throw Error(fmt::format(
        "weights_only=True would refuse {}; remove those with `ckpt edit --drop PATH`, or keep only the "
        "weights with `ckpt edit --extract '*'`",
        list_some(obstacles, 6)));
  }
  draft.notes.emplace_back("It holds only what torch.load(weights_only=True) accepts.");
}

}  // namespace ckpt
