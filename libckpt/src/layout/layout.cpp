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

bool is_weights_key(std::string_view key) {
  return is_one_of(key, {"model", "state_dict", "model_state_dict", "model_state", "module", "net", "network",
                         "weights", "params", "net_state_dict", "model_dict"});
}

bool is_optimizer_key(std::string_view key) {
  return is_one_of(key, {"optimizer", "optimizers", "optimiser", "optimizer_state", "optimizer_states",
                         "optimizer_state_dict", "optim_state", "optim_state_dict", "opt_state",
                         "opt_state_dict", "last_optimizer_state", "master_params", "master_weights"});
}

bool is_settings_key(std::string_view key) {
  return is_one_of(
      key, {"args", "cfg", "config", "hparams", "hyper_parameters", "datamodule_hyper_parameters", "opt",
            "options", "settings", "model_args", "model_config", "train_args", "training_args", "ds_config"});
}

/// A state dict that is nested by module instead of having dotted names, as HDF5 and Flax keep one.
class LayerTree {
 public:
  static bool is_one(const Value& value) {
    LayerTree tree;
    return tree.has_only_layers(value, 0) && tree.has_layer_;
  }

 private:
  bool has_only_layers(const Value& value, int depth) {
    constexpr int deepest = 32;
    if (!is_mapping(value) || depth > deepest || (value.object() && !value.object()->state.is_none()))
      return false;
    if (!seen_.insert(value.identity()).second) return true;
    has_layer_ = has_layer_ || is_state_dict(value);
    return std::ranges::all_of(value.fields()->entries, [&](const Dict::Entry& entry) {
      return entry.second.record() ? !contains(entry.first.text().value_or("."), ".")
                                   : has_only_layers(entry.second, depth + 1);
    });
  }

  std::unordered_set<const void*> seen_;
  bool has_layer_ = false;
};

/// Says which parts of a checkpoint hold tensors, in one walk at most, however often they are shared.
class TensorFinder {
 public:
  explicit TensorFinder(const Value& root) : root_(root) {}

  bool finds_in(const Value& value) {
    if (!is_container(value)) return false;
    if (value.record() || is_state_dict(value)) return true;
    if (!holders_) holders_ = tensor_holders(root_);
    return holders_->contains(value.identity());
  }

 private:
  const Value& root_;
  std::optional<std::unordered_set<const void*>> holders_;
};

/// Finds the sections of a checkpoint: those that its framework names, and then any in its first few levels.
class SectionFinder {
 public:
  SectionFinder(const Value& root, const Framework& framework)
      : root_(root), framework_(framework), tensors_(root) {}

  /// True unless the root is the weights.
  bool has_weights_key = false;

  std::vector<Section> run() {
    add_known_sections();
    const bool is_known = !framework_.name.empty();
    if (is_known && framework_.weights.empty()) return with_root_as_weights();
    const bool is_one_state_dict = !is_known && is_state_dict(root_);
    is_layer_tree_ = !is_known && !is_one_state_dict && LayerTree::is_one(root_);
    search(root_, "", 1, is_one_state_dict);

    const auto is_live = [](const Section& section) {
      return section.role == Role::weights && !section.may_be_ema;
    };
    const bool has_network = std::ranges::count(sections_, Role::weights, &Section::role) > 0;
    // An EMA with no network beside it is the model.
    has_weights_key = has_weights_key || (has_network && std::ranges::none_of(sections_, is_live));
    if (has_weights_key) return std::move(sections_);
    std::erase_if(sections_, is_live);
    // A word makes a tensor bookkeeping only beside a state dict, never in one.
    if (!has_network) std::erase_if(sections_, [](const Section& s) { return s.role == Role::other; });
    return with_root_as_weights();
  }

 private:
  std::vector<Section> with_root_as_weights() {
    sections_.insert(sections_.begin(), {"weights", Role::weights, ""});
    return std::move(sections_);
  }

  Section& add(std::string_view path, Role role) {
    claimed_.emplace(path);
    return sections_.emplace_back(Section{std::string(path), role, std::string(path)});
  }

  std::vector<std::string_view> holding_tensors(std::string_view paths) {
    std::vector<std::string_view> found = split(paths, " ");
    std::erase_if(found, [&](std::string_view path) {
      return path.empty() || claimed_.contains(std::string(path)) || !tensors_.finds_in(root_.at(path));
    });
    return found;
  }

  void add_known_sections() {
    if (const auto paths = holding_tensors(framework_.weights); !paths.empty()) {
      add(paths.front(), Role::weights);
      has_weights_key = true;
    } else if (!framework_.weights.empty()) {
      has_weights_key = true;
    }
    for (const std::string_view path : holding_tensors(framework_.optimizer)) add(path, Role::optimizer);
    for (const std::string_view path : holding_tensors(framework_.bookkeeping)) add(path, Role::other);
    for (const std::string_view path : holding_tensors(framework_.ema)) {
      Section& ema = add(path, Role::weights);
      ema.may_be_ema = true;
      ema.ema_use = framework_.ema_use;
    }
  }

  /// Among the weights, only an optimizer's own structure shows that something is none.
  void search(const Value& parent, const std::string& parent_path, int depth, bool among_weights) {
    constexpr int deepest = 4;
    for_each_member(parent, [&](const std::string& key, const Value& value) {
      // The budget only matters to files whose shared references multiply paths.
      if (budget_-- <= 0 || !is_container(value) || (among_weights && is_tensor(value))) return;
      const std::string path = join_path(parent_path, key);
      budget_ -= std::ssize(path) / 16 + (value.fields() ? std::ssize(value.fields()->entries) : 0);
      if (claimed_.contains(path)) return;
      if (is_optimizer_state(value)) {
        add(path, Role::optimizer);
        return;
      }
      // A module can be called `optimizer`, but not `opt_state`, under which optax mirrors the layers.
      const bool is_network =
          is_state_dict(value) || is_module(value) ||
          (depth == 1 && !(is_optimizer_key(key) && contains(key, "_")) && LayerTree::is_one(value));
      if (!is_network && !tensors_.finds_in(value)) return;
      const std::optional<Role> role = among_weights ? std::nullopt : classify(key, value, is_network, depth);
      if (role) add(path, *role).may_be_ema = role == Role::weights && names_ema(key) && !is_tensor(value);
      const bool may_hold_more = !is_network && !is_tensor(value) && role != Role::optimizer;
      if (may_hold_more && budget_ > 0 && depth < deepest)
        search(value, path, depth + 1, among_weights || role == Role::weights);
    });
  }

  std::optional<Role> classify(const std::string& key, const Value& value, bool is_network, int depth) {
    if (is_tensor(value)) {
      if (depth > 1) return std::nullopt;
      if (value.record() && value.record()->kind == TensorRecord::Kind::parameter) return Role::weights;
      if (is_layer_tree_ && value.record() && value.tensor()->element_count() > 1) return Role::weights;
      return names_bookkeeping(key) ? std::optional(Role::other) : std::nullopt;
    }
    if (depth <= 2 && is_weights_key(key) && !(has_weights_key && depth > 1)) {
      has_weights_key = true;
      return Role::weights;
    }
    if (is_network || names_ema(key)) return Role::weights;
    if (is_optimizer_key(key)) return Role::optimizer;
    if (depth == 1 && names_bookkeeping(key)) return Role::other;
    // Such as a normalizer's, which has buffers and no layers.
    return depth == 1 && holds_only_arrays(value) ? std::optional(Role::weights) : std::nullopt;
  }

  const Value& root_;
  const Framework& framework_;
  TensorFinder tensors_;
  bool is_layer_tree_ = false;
  std::vector<Section> sections_;
  std::unordered_set<std::string> claimed_;
  std::int64_t budget_ = 20'000'000;
};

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
  const Framework& framework = framework_of(checkpoint);
  if (is_optimizer_state(root)) return {"optimizer", &framework, {{"optimizer", Role::optimizer, ""}}};
  if (is_module(root)) return {"module", &framework, {{"weights", Role::weights, ""}}};

  SectionFinder finder(root, framework);
  Layout layout{std::string(framework.name), &framework, finder.run()};
  if (layout.name.empty()) {
    layout.name = finder.has_weights_key                            ? "plain"
                  : holds_only_tensors(root) || is_state_dict(root) ? "state_dict"
                                                                    : "unknown";
  }
  for_each_member(root, [&](const std::string& key, const Value& value) {
    if (is_settings_key(key) && !value.is_none() && !is_tensor(value) && !is_optimizer_state(value) &&
        !is_state_dict(value) && !is_module(value))
      layout.settings.push_back(key);
  });
  return layout;
}

}  // namespace ckpt
