#include "layout/layout.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "layout/recognise.h"
#include "model/graph.h"
#include "model/paths.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool has(const Value& root, std::string_view key) { return root.fields() && root.fields()->find(key); }

bool has_any(const Value& root, std::initializer_list<std::string_view> keys) {
  return std::ranges::any_of(keys, [&](std::string_view key) { return has(root, key); });
}

struct KnownLayout {
  std::string_view name;
  bool (*matches)(const Checkpoint&);
  /// The key of the weights. Empty if they are whatever is nothing else.
  std::string_view weights;
};

constexpr auto known_layouts = std::to_array<KnownLayout>({
    {"fairseq",
     [](const Checkpoint& c) {
       return c.root["model"].fields() && has_any(c.root, {"args", "cfg", "extra_state"}) &&
              (has(c.root, "optimizer_history") || has(c.root["cfg"], "task"));
     },
     "model"},
    {"lightning",
     [](const Checkpoint& c) {
       return c.root["state_dict"].fields() &&
              has_any(c.root, {"pytorch-lightning_version", "optimizer_states", "hyper_parameters"});
     },
     "state_dict"},
    {"deepspeed",
     [](const Checkpoint& c) { return has_any(c.root, {"ds_version", "ds_config", "dp_world_size"}); },
     "module"},
    {"keras", [](const Checkpoint& c) { return c.root["model_weights"].fields() != nullptr; },
     "model_weights"},
    {"keras",
     [](const Checkpoint& c) {
       return has_any(c.source.metadata, {"keras_version", "layer_names"}) ||
              (c.root["layers"].fields() && c.root["vars"].fields());
     },
     ""},
    {"huggingface", [](const Checkpoint& c) { return has(c.source.metadata["config"], "model_type"); }, ""},
});

bool is_weights_key(std::string_view key) {
  return is_one_of(key, {"model", "state_dict", "model_state_dict", "model_state", "module", "net", "network",
                         "weights", "params", "net_state_dict", "model_dict"});
}

bool is_settings_key(std::string_view key) {
  return is_one_of(
      key, {"args", "cfg", "config", "hparams", "hyper_parameters", "datamodule_hyper_parameters", "opt",
            "options", "settings", "model_args", "model_config", "train_args", "training_args", "ds_config"});
}

/// Says which parts of a checkpoint hold tensors, in one walk at most, however often they are shared.
class TensorFinder {
 public:
  explicit TensorFinder(const Value& root) : root_(root) {}

  bool finds_in(const Value& value) {
    if (value.record() || is_state_dict(value)) return true;
    if (!holders_) holders_ = tensor_holders(root_);
    return holders_->contains(value.identity());
  }

 private:
  const Value& root_;
  std::optional<std::unordered_set<const void*>> holders_;
};

/// Looks for sections in the first few levels of a checkpoint.
class SectionFinder {
 public:
  SectionFinder(TensorFinder& tensors, bool guess_weights)
      : tensors_(tensors), guess_weights_(guess_weights) {}

  std::vector<Section> sections;
  bool found_weights_by_name = false;

  void search(const Value& parent, const std::string& parent_path, int depth) {
    constexpr int deepest = 4;
    for_each_member(parent, [&](const std::string& key, const Value& value) {
      // The budget only matters to files whose shared references multiply paths.
      if (budget_-- <= 0 || !is_container(value) || value.record()) return;
      const std::string path = join_path(parent_path, key);
      budget_ -= std::ssize(path) / 16 + (value.fields() ? std::ssize(value.fields()->entries) : 0);
      const std::optional<Role> role = role_of(key, value, depth);
      if (role) sections.push_back({path, *role, path});
      const bool may_hold_more = role.value_or(Role::weights) == Role::weights && !is_module(value);
      if (may_hold_more && budget_ > 0 && depth < deepest && !is_settings_key(key))
        search(value, path, depth + 1);
    });
  }

 private:
  std::optional<Role> role_of(const std::string& key, const Value& value, int depth) {
    if (is_optimizer_state(value)) return Role::optimizer;
    if (names_optimizer(key) && !is_state_dict(value) && tensors_.finds_in(value)) return Role::optimizer;
    if (names_ema(key) && tensors_.finds_in(value)) return Role::ema;
    if (!guess_weights_ || (found_weights_by_name && depth > 1)) return std::nullopt;
    if (depth <= 2 && is_weights_key(key) && tensors_.finds_in(value)) {
      found_weights_by_name = true;
      return Role::weights;
    }
    return depth == 1 && (is_state_dict(value) || is_module(value)) ? std::optional(Role::weights)
                                                                    : std::nullopt;
  }

  TensorFinder& tensors_;
  bool guess_weights_;
  std::int64_t budget_ = 20'000'000;
};

/// Makes the root the weights, apart from the optimizer, the EMA and the usual bookkeeping.
void take_root_as_weights(const Value& root, std::vector<Section>& sections) {
  std::erase_if(sections, [](const Section& section) { return section.role == Role::weights; });
  if (!is_module(root)) {
    for_each_member(root, [&](const std::string& key, const Value&) {
      if (names_bookkeeping(key)) sections.push_back({key, Role::other, join_path("", key)});
    });
  }
  sections.insert(sections.begin(), {"weights", Role::weights, ""});
}

/// Some trainers keep the EMA inside the state dict, under a prefix.
void add_prefixed_ema(const Value& root, std::vector<Section>& sections) {
  const auto weights = std::ranges::find(sections, Role::weights, &Section::role);
  if (weights == sections.end()) return;
  const std::string path = weights->path;
  if (const auto prefix = ema_prefix_in(root.at(path))) {
    sections.push_back({join_path(path, *prefix + '*'), Role::ema, path, *prefix});
  }
}

/// An EMA with no live weights beside it is the model.
void promote_lone_ema(const Value& root, TensorFinder& tensors, std::vector<Section>& sections) {
  const auto ema = std::ranges::find(sections, Role::ema, &Section::role);
  if (ema == sections.end()) return;
  std::unordered_set<std::string_view> claimed;
  for (const Section& section : sections) claimed.insert(section.path);
  bool has_live_weights = false;
  for_each_member(root, [&](const std::string& key, const Value& value) {
    has_live_weights = has_live_weights || (!claimed.contains(join_path("", key)) &&
                                            !names_bookkeeping(key) && tensors.finds_in(value));
  });
  if (!has_live_weights) ema->role = Role::weights;
}

}  // namespace

std::string_view name_of(Role role) {
  constexpr std::array<std::string_view, 4> names = {"weights", "optimizer", "ema", "other"};
  return names.at(static_cast<std::size_t>(role));
}

const Section* Layout::first(Role role) const {
  const auto found = std::ranges::find(sections, role, &Section::role);
  return found == sections.end() ? nullptr : &*found;
}

Layout detect_layout(const Checkpoint& checkpoint) {
  const Value& root = checkpoint.root;
  if (is_optimizer_state(root)) return {"optimizer", {{"optimizer", Role::optimizer, ""}}};
  if (is_module(root)) return {"module", {{"weights", Role::weights, ""}}};

  const auto* known = std::ranges::find_if(
      known_layouts, [&](const KnownLayout& layout) { return layout.matches(checkpoint); });
  const bool is_known = known != known_layouts.end();
  TensorFinder tensors(root);
  SectionFinder finder(tensors, !is_known);
  finder.search(root, "", 1);
  Layout layout{is_known ? std::string(known->name) : "plain", std::move(finder.sections)};

  if (is_known && !known->weights.empty()) {
    const std::string key(known->weights);
    if (root[key].fields()) layout.sections.insert(layout.sections.begin(), {key, Role::weights, key});
  } else if (!finder.found_weights_by_name || is_state_dict(root)) {
    std::erase_if(layout.sections, [](const Section& section) { return section.role == Role::weights; });
    promote_lone_ema(root, tensors, layout.sections);
    if (!layout.first(Role::weights)) take_root_as_weights(root, layout.sections);
    if (!is_known) layout.name = holds_only_tensors(root) || is_state_dict(root) ? "state_dict" : "unknown";
  }
  add_prefixed_ema(root, layout.sections);

  for_each_member(root, [&](const std::string& key, const Value& value) {
    if (is_settings_key(key) && !value.is_none() && !value.record() && !is_optimizer_state(value))
      layout.settings.push_back(key);
  });
  return layout;
}

}  // namespace ckpt
