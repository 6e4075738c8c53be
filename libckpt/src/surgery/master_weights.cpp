#include "surgery/master_weights.h"

#include <algorithm>
#include <list>

#include "analysis/parameter_order.h"
#include "analysis/state_owners.h"
#include "diff/comparison.h"
#include "kernels/numbers.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"

namespace ckpt {
namespace {

/// fairseq stores a 16-bit weight as float32, so its dtype does not say how it was rounded.
bool rounds_to(const Tensor& master, const Tensor& weight, Progress& progress) {
  if (master.shape != weight.shape || !can_encode(weight.dtype)) return false;
  return std::ranges::any_of(std::array{DType::float16, DType::bfloat16}, [&](DType dtype) {
    if (size_of(weight.dtype) == 2 && dtype != weight.dtype) return false;
    const Tensor rounded = cast(master, dtype);
    if (weight.element_count() > 0 && value_at(rounded, 0).number() != value_at(weight, 0).number())
      return false;
    const TensorPair pair{&rounded, &weight, false};
    return compare({&pair, 1}, std::nullopt, progress).front().equal == true;
  });
}

}  // namespace

std::map<std::size_t, MasterWeight> find_master_weights(const Checkpoint& checkpoint,
                                                        const Inventory& inventory, Progress& progress) {
  const auto is_master = [&](std::size_t name) {
    const NamedTensor& named = inventory.tensors[name];
    return named.role == Role::optimizer && named.tensor().dtype == DType::float32 &&
           is_master_copy(named.path);
  };
  std::vector<ParameterState> states = find_state_owners(checkpoint, inventory);
  std::erase_if(states, [&](const ParameterState& state) { return !is_master(state.state); });
  if (states.empty()) return {};

  const ParameterOrder order = parameter_order(checkpoint, inventory);
  std::list<std::size_t> waiting(order.names.begin(), order.names.end());
  std::map<std::size_t, MasterWeight> found;
  std::vector<std::size_t> nameless;
  for (const ParameterState& state : states) {
    if (state.owners.size() != 1 || state.offset) {
      if (nameless.empty() || nameless.back() != state.state) nameless.push_back(state.state);
    } else if (const Tensor values = state.values(inventory);
               rounds_to(values, inventory.tensors[state.owners.front()].tensor(), progress)) {
      found[state.owners.front()] = {state.state, values};
      waiting.remove(state.owners.front());
    }
  }
  // The others are told by their values, and of equal weights by their order.
  for (const std::size_t state : nameless) {
    const Tensor& whole = inventory.tensors[state].tensor();
    const StoragePtr bytes = values_of(whole);
    for (std::uint64_t offset = 0; offset < bytes->size();) {
      Tensor part;
      const auto owner = std::ranges::find_if(waiting, [&](std::size_t name) {
        const Tensor& weight = inventory.tensors[name].tensor();
        const std::uint64_t size = weight.element_count() * sizeof(float);
        if (size == 0 || size > bytes->size() - offset ||
            (whole.shape.size() > 1 && whole.shape != weight.shape))
          return false;
        part = make_tensor(DType::float32, weight.shape, slice(bytes, offset, size));
        return rounds_to(part, weight, progress);
      });
      if (owner == waiting.end()) break;
      found[*owner] = {state, part};
      waiting.erase(owner);
      offset += part.byte_count();
    }
  }
  for (std::size_t name = 0; name < inventory.tensors.size(); ++name) {
    if (const auto first = found.find(order.first_names[name]);
        first != found.end() && inventory.tensors[name].is_weight())
      found.emplace(name, first->second);
  }
  return found;
}

}  // namespace ckpt
