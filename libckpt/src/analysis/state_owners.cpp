#include "analysis/state_owners.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/parameter_order.h"
#include "layout/folder_inventory.h"
#include "layout/recognise.h"
#include "model/paths.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using Names = std::vector<std::size_t>;

/// One numbered parameter of an optimizer.
struct Slot {
  Names states;
  Shape shape;
  std::size_t group = 0;
  /// Of an optimizer that was given `named_parameters()`.
  std::string name;
  Names owners;
};

using Slots = std::map<std::int64_t, Slot>;

class OwnerFinder {
 public:
  OwnerFinder(const Checkpoint& checkpoint, const Inventory& inventory)
      : checkpoint_(checkpoint), tensors_(inventory.tensors), order_(parameter_order(checkpoint, inventory)) {
    for (const std::size_t name : order_.names)
      flat_size_ += static_cast<std::int64_t>(tensors_[name].tensor().element_count());
    for (std::size_t name = 0; name < tensors_.size(); ++name) {
      const NamedTensor& named = tensors_[name];
      const std::size_t first = order_.first_names[name];
      if (named.is_weight()) by_name_.emplace(without_wrappers(named.name), first);
      // A pickled optimizer's keys are the parameters themselves.
      if (tensors_[first].is_weight() && contains(named.path, "/@keys/"))
        by_key_.emplace(replace_all(named.path, "@keys/", "@"), first);
    }
  }

  std::vector<ParameterState> run() && {
    std::map<std::string, Slots> optimizers;
    for (std::size_t state = 0; state < tensors_.size(); ++state) {
      if (tensors_[state].role != Role::optimizer) continue;
      const std::string& path = tensors_[state].path;
      if (const auto owner = owner_by_key(state)) {
        found_.push_back({state, {*owner}});
      } else if (order_.is_kept && order_.names.size() > 1 && tensors_[state].shape() == Shape{flat_size_}) {
        add_flat(state);
      } else if (const auto place = place_of(path)) {
        optimizers[place->first][place->second].states.push_back(state);
      } else {
        found_.push_back({state});
      }
    }
    for (auto& [path, slots] : optimizers) add_numbered(optimizer_at(path), slots);
    std::ranges::stable_sort(found_, {}, &ParameterState::state);
    return std::move(found_);
  }

 private:
  /// The optimizer's path and the parameter's number, of `OPTIMIZER/state/7/exp_avg`.
  static std::optional<std::pair<std::string, std::int64_t>> place_of(const std::string& path) {
    const std::size_t at = ('/' + path).rfind("/state/");
    if (at == path.npos) return std::nullopt;
    const auto number = parse_integer(split(std::string_view(path).substr(at), "/")[1]);
    if (!number) return std::nullopt;
    return std::pair(path.substr(0, at == 0 ? 0 : at - 1), *number);
  }

  Value optimizer_at(const std::string& path) const {
    const FolderFile* file = file_at(checkpoint_.source, path);
    if (!file) return checkpoint_.root.at(path);
    return file->checkpoint->root.at(path.substr(std::min(path.size(), file->name.size() + 1)));
  }

  std::optional<std::size_t> owner_by_key(std::size_t state) const {
    const std::string& path = tensors_[state].path;
    if (tensors_[order_.first_names[state]].is_weight()) return order_.first_names[state];
    if (const auto keyed = by_key_.find(path.substr(0, path.rfind('/'))); keyed != by_key_.end())
      return keyed->second;
    // The longest run of keys that spells a name: `state/fc.weight/exp_avg`, or optax's `mu/fc/kernel`.
    const std::vector<std::string> keys = split_path(path);
    constexpr std::size_t deepest = 16;
    for (std::size_t first = keys.size() - std::min(keys.size(), deepest); first < keys.size(); ++first) {
      std::string name =
          without_wrappers(join({keys.begin() + static_cast<std::ptrdiff_t>(first), keys.end()}, "."));
      for (int tries = 0; tries < 2; ++tries, name = name.substr(0, name.rfind('.'))) {
        const auto found = by_name_.find(name);
        if (found != by_name_.end() && !parse_integer(name)) return found->second;
      }
    }
    return std::nullopt;
  }

  /// fairseq's --fp16 keeps each moment as one concatenation of all the parameters.
  void add_flat(std::size_t state) {
    for (std::int64_t offset = 0; const std::size_t name : order_.names) {
      found_.push_back({state, {name}, offset});
      offset += static_cast<std::int64_t>(tensors_[name].tensor().element_count());
    }
  }

  void add_numbered(const Value& optimizer, Slots& slots) {
    std::size_t group = 0;
    for_each_member(optimizer["param_groups"], [&](const std::string&, const Value& settings) {
      for_each_member(settings["params"], [&](const std::string& place, const Value& number) {
        if (!number.integer()) return;
        Slot& slot = slots[*number.integer()];
        slot.group = group;
        slot.name = settings["param_names"][place].text().value_or("");
      });
      ++group;
    });
    for (auto& [number, slot] : slots) slot.shape = shape_of(slot);
    if (!pair_by_name(slots) && !pair_by_place(slots)) pair_by_shape(slots);
    for (const auto& [number, slot] : slots) {
      for (const std::size_t state : slot.states) found_.push_back({state, slot.owners});
    }
  }

  Shape shape_of(const Slot& slot) const {
    Shape largest;
    Shape rows;
    Shape columns;
    for (const std::size_t state : slot.states) {
      const NamedTensor& named = tensors_[state];
      const std::string_view key = last_part(named.path, "/");
      if (is_one_of(key, {"exp_avg_sq_row", "row_var"})) rows = named.shape();
      if (is_one_of(key, {"exp_avg_sq_col", "col_var"})) columns = named.shape();
      if (element_count(named.shape()) >= element_count(largest) && !named.shape().empty())
        largest = named.shape();
    }
    if (rows.empty() || columns.empty()) return largest;
    // Adafactor factors a matrix's moment. PyTorch's own keeps the dimension that it has summed over.
    if (rows.size() > 1 && rows.back() == 1) rows.pop_back();
    rows.push_back(columns.back());
    return rows;
  }

  bool pair_by_name(Slots& slots) const {
    const auto is_named = [&](const auto& entry) {
      return by_name_.contains(without_wrappers(entry.second.name));
    };
    if (!std::ranges::all_of(slots, is_named)) return false;
    for (auto& [number, slot] : slots) slot.owners = {by_name_.at(without_wrappers(slot.name))};
    return true;
  }

  /// An optimizer of all the parameters, or of those of one network or top-level module.
  bool pair_by_place(Slots& slots) const {
    if (!order_.is_kept) return false;
    std::map<std::string_view, Names> scopes;
    for (const std::size_t name : order_.names) {
      const std::string_view text = tensors_[name].name;
      scopes[""].push_back(name);
      if (contains(text, ".")) scopes[text.substr(0, text.find('.') + 1)].push_back(name);
    }
    std::erase_if(scopes, [&](const auto& scope) {
      return !scope.first.empty() && scope.second.size() == order_.names.size();
    });
    bool is_paired = false;
    for (const auto& [scope, names] : scopes) {
      const auto fits = [&](const auto& entry, std::size_t name) {
        return entry.second.states.empty() || entry.second.shape == tensors_[name].shape();
      };
      if (!std::ranges::equal(slots, names, fits)) continue;
      for (std::size_t place = 0; auto& [number, slot] : slots) slot.owners.push_back(names[place++]);
      is_paired = true;
    }
    return is_paired;
  }

  /// Null unless a group starts as the order does. Some classes declare their heads before their base model.
  std::optional<Names> order_for(const Slots& slots) const {
    if (order_.is_kept) return order_.names;
    if (!order_.is_known || order_.names.empty()) return std::nullopt;
    std::map<std::size_t, Shape> starts;
    for (const auto& [number, slot] : slots) starts.emplace(slot.group, slot.shape);
    Names names = order_.names;
    const auto top_of = [&](std::size_t name) { return split(tensors_[name].name, ".").front(); };
    for (int tries = 0; tries < 2; ++tries) {
      if (std::ranges::any_of(
              starts, [&](const auto& start) { return start.second == tensors_[names.front()].shape(); }))
        return names;
      std::ranges::stable_partition(
          names, [&](std::size_t name) { return top_of(name) != top_of(order_.names.front()); });
    }
    return std::nullopt;
  }

  /// Groups, such as those with and without weight decay, keep the order among the parameters of one shape.
  void pair_by_shape(Slots& slots) const {
    const std::optional<Names> order = order_for(slots);
    std::map<Shape, Names> parameters;
    for (const std::size_t name : order.value_or(order_.names))
      parameters[tensors_[name].shape()].push_back(name);
    std::map<Shape, std::map<std::size_t, std::vector<Slot*>>> classes;
    for (auto& [number, slot] : slots) {
      if (!slot.states.empty()) classes[slot.shape][slot.group].push_back(&slot);
    }
    for (const auto& [shape, groups] : classes) {
      const Names& all = parameters[shape];
      Names biases;
      Names others;
      for (const std::size_t name : all)
        (tensors_[name].name.ends_with("bias") ? biases : others).push_back(name);
      const std::size_t first_size = groups.begin()->second.size();
      const bool parts_biases = groups.size() == 2 && biases.size() != others.size() &&
                                first_size + groups.rbegin()->second.size() == all.size() &&
                                (first_size == biases.size() || first_size == others.size());
      for (const auto& [group, members] : groups) {
        const Names& names = !parts_biases ? all : members.size() == biases.size() ? biases : others;
        const bool is_certain = order && members.size() == names.size();
        for (std::size_t place = 0; place < members.size(); ++place)
          members[place]->owners = is_certain ? Names{names[place]} : names;
      }
    }
  }

  const Checkpoint& checkpoint_;
  const std::vector<NamedTensor>& tensors_;
  ParameterOrder order_;
  std::int64_t flat_size_ = 0;

  std::unordered_map<std::string, std::size_t> by_name_;
  std::unordered_map<std::string, std::size_t> by_key_;
  std::vector<ParameterState> found_;
};

}  // namespace

Tensor ParameterState::values(const Inventory& inventory) const {
  const Tensor& whole = inventory.tensors[state].tensor();
  if (!offset) return whole;
  const Tensor& parameter = inventory.tensors[owners.front()].tensor();
  const auto count = static_cast<std::int64_t>(parameter.element_count());
  return make_tensor(whole.dtype, parameter.shape, values_of(rows_of(whole, *offset, count)));
}

std::vector<ParameterState> find_state_owners(const Checkpoint& checkpoint, const Inventory& inventory) {
  if (!inventory.layout.first(Role::optimizer)) return {};
  return OwnerFinder(checkpoint, inventory).run();
}

}  // namespace ckpt
