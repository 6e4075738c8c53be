#include "models/mapping.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "diff/comparison.h"
#include "layout/fairseq_names.h"
#include "layout/inventory.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/strings.h"

namespace ckpt {

Mapping::Mapping(Rewrite& draft, Side source, Value stored_settings)
    : settings(std::move(stored_settings)), draft_(draft), source_(source) {
  for (const NamedTensor& named : take_inventory(draft.checkpoint).tensors) {
    if (!named.is_weight() || is_bookkeeping(named.name)) continue;
    if (to_fairseq()) {
      weights_[named.name] = named.tensor();
      continue;
    }
    for (auto& [name, tensor] : upgrade_fairseq_weight(named.name, named.tensor()))
      weights_[name] = std::move(tensor);
  }
}

const Tensor* Mapping::find(const std::string& name) const {
  const auto found = weights_.find(name);
  return found == weights_.end() ? nullptr : &found->second;
}

std::optional<Tensor> Mapping::take(const std::string& name) {
  auto node = weights_.extract(name);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

void Mapping::put(std::string name, Tensor tensor) {
  mapped_.entries.emplace_back(std::move(name), std::move(tensor));
}

std::int64_t Mapping::size_of(const std::string& name, std::size_t axis) const {
  const Tensor* tensor = find(name);
  return tensor && axis < tensor->shape.size() ? tensor->shape[axis] : 0;
}

std::int64_t Mapping::count_layers(const std::string& prefix) const {
  for (std::int64_t count = 0;; ++count) {
    const std::string layer = fmt::format("{}{}.", prefix, count);
    const auto next = weights_.lower_bound(layer);
    if (next == weights_.end() || !next->first.starts_with(layer)) return count;
  }
}

void Mapping::move_weight(std::string_view from, std::string_view to) {
  if (std::optional<Tensor> tensor = take(std::string(from))) return put(std::string(to), std::move(*tensor));
  missing_.emplace_back(from);
}

void Mapping::move_modules(NamePair prefix, std::span<const NamePair> modules) {
  for (const NamePair& module : modules) {
    for (const char* kind : {"weight", "bias"}) {
      const auto name = [&](Side side) {
        return fmt::format("{}{}.{}", prefix.on(side), module.on(side), kind);
      };
      move_weight(name(source()), name(target()));
    }
  }
}

std::int64_t Mapping::move_layers(NamePair prefix, std::span<const NamePair> modules) {
  const std::int64_t count = count_layers(std::string(prefix.on(source())));
  for (std::int64_t layer = 0; layer < count; ++layer) {
    move_modules(
        {fmt::format("{}{}.", prefix.fairseq, layer), fmt::format("{}{}.", prefix.huggingface, layer)},
        modules);
  }
  require(count > 0, fmt::format("it has no {}0", prefix.on(source())));
  return count;
}

void Mapping::leave_out(const std::string& prefix) {
  for (auto next = weights_.lower_bound(prefix); next != weights_.end() && next->first.starts_with(prefix);) {
    left_out_.push_back(next->first);
    next = weights_.erase(next);
  }
}

bool Mapping::take_alias(const std::string& name, const Tensor& twin) {
  const std::optional<Tensor> alias = take(name);
  if (!alias || view_key(*alias) == view_key(twin)) return true;
  const TensorPair pair{&*alias, &twin, false};
  return alias->shape == twin.shape && compare({&pair, 1}, Progress::unwatched()).front().equal == true;
}

void Mapping::rename(std::string_view from, std::string_view to) {
  for (auto& [name, tensor] : std::exchange(weights_, {})) {
    weights_[name.starts_with(from) ? std::string(to) + name.substr(from.size()) : name] = std::move(tensor);
  }
}

void Mapping::copy_settings(std::span<const NamePair> names) {
  for (const NamePair& name : names) {
    if (const Value value = settings[name.on(source())]; !value.is_none())
      new_settings.set(name.on(target()), value);
  }
}

void Mapping::copy_required(NamePair name) {
  require(settings[name.on(source())].integer() > 0,
          fmt::format("its settings do not give {}", name.on(source())));
  copy_settings({&name, 1});
}

void Mapping::copy_activation(NamePair name, std::string_view fallback) {
  constexpr auto activations = std::to_array<NamePair>({{"relu", "relu"},
                                                        {"gelu", "gelu"},
                                                        {"gelu_accurate", "gelu_new"},
                                                        {"gelu_fast", "gelu_new"},
                                                        {"gelu_accurate", "gelu_pytorch_tanh"},
                                                        {"tanh", "tanh"}});
  const Value stored = settings[name.on(source())];
  const std::string_view activation = stored.text().value_or(fallback);
  const auto* known = std::ranges::find_if(
      activations, [&](const NamePair& pair) { return pair.on(source()) == activation; });
  require(known != activations.end(), fmt::format("its activation is {}", activation));
  if (known != activations.end()) new_settings.set(name.on(target()), known->on(target()));
}

void Mapping::require(bool condition, std::string reason) {
  if (!condition) reasons_.push_back(std::move(reason));
}

Value Mapping::finish(std::string_view target_model) {
  std::vector<std::string> left_over;
  left_over.reserve(weights_.size());
  for (const auto& [name, tensor] : weights_) left_over.push_back(name);
  require(missing_.empty(), "it lacks " + list_some(missing_, 4));
  require(left_over.empty(), "there is no place for " + list_some(left_over, 4));
  if (!reasons_.empty())
    throw Error(fmt::format("{} cannot express this model: {}", target_model, join(reasons_, "; ")));
  if (!left_out_.empty())
    warn(fmt::format("{} has no place for these, which are left out: {}", target_model,
                     join(left_out_, ", ")));
  return make_ordered_dict(std::move(mapped_));
}

Tensor filled(float value, DType dtype, const Shape& shape) {
  std::string bytes;
  append(bytes, value);
  const Tensor repeated{DType::float32, shape, Shape(shape.size()), 0, make_storage(bytes)};
  return cast(make_tensor(DType::float32, shape, values_of(repeated)), dtype);
}

}  // namespace ckpt
