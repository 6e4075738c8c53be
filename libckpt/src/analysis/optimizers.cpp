#include "analysis/optimizers.h"

#include <algorithm>
#include <array>
#include <set>

#include "model/graph.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The first group of settings of each optimizer.
std::vector<Value> param_groups_of(const Checkpoint& checkpoint, const Inventory& inventory) {
  std::vector<Value> groups;
  const auto add = [&](const Value& optimizer) {
    for (const Value& group : {optimizer.at("param_groups/0"), optimizer.at("0/param_groups/0")}) {
      if (group.fields()) groups.push_back(group);
    }
  };
  for (const Section& section : inventory.layout.sections) {
    if (section.role == Role::optimizer) add(checkpoint.root.at(section.path));
  }
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.role == FileRole::optimizer && file.checkpoint) add(file.checkpoint->root);
  }
  return groups;
}

struct OptimizerSigns {
  const char* name;
  const char* state;
  const char* setting = nullptr;
};

constexpr auto optimizer_signs = std::to_array<OptimizerSigns>({
    {"schedule-free", "z", "train_mode"},
    {"AMSGrad", "max_exp_avg_sq"},
    {"Adafactor", "exp_avg_sq_row"},
    {"Adafactor", "row_var"},
    {"Adamax", "exp_inf"},
    {"Adam", "exp_avg_sq"},
    {"Adadelta", "acc_delta"},
    {"RMSprop", "square_avg"},
    {"Adagrad", "sum"},
    {"Muon", "momentum_buffer", "ns_steps"},
    {"NAG", "momentum_buffer", "lr_old"},
    {"SGD with momentum", "momentum_buffer", "dampening"},
});

}  // namespace

std::string optimizer_name(const Checkpoint& checkpoint, const Inventory& inventory) {
  std::set<std::string_view> keys;
  for (const NamedTensor& named : inventory.tensors) {
    if (named.role == Role::optimizer) keys.insert(last_part(named.name, "."));
  }
  const std::vector<Value> groups = param_groups_of(checkpoint, inventory);
  for (const OptimizerSigns& signs : optimizer_signs) {
    const auto has_setting = [&](const Value& group) {
      return group.fields()->find(signs.setting) != nullptr;
    };
    if (keys.contains(signs.state) && (!signs.setting || std::ranges::any_of(groups, has_setting)))
      return signs.name;
  }
  return "";
}

bool optimizer_holds_the_model(const Checkpoint& checkpoint, const Inventory& inventory) {
  return std::ranges::any_of(param_groups_of(checkpoint, inventory), [](const Value& group) {
    return group["train_mode"].boolean() == true && group["k"].integer() > 0;
  });
}

void refuse_to_lose_the_model(const Checkpoint& checkpoint, const Inventory& inventory) {
  if (!optimizer_holds_the_model(checkpoint, inventory)) return;
  throw Error(checkpoint.source.path,
              "its schedule-free optimizer was saved in train mode, so the weights to evaluate can be had "
              "only with that state",
              Hint{"load both, call optimizer.eval() and save again"});
}

}  // namespace ckpt
