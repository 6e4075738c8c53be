#include "models/mapping.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ckpt/error.h"
#include "fairseq/names.h"
#include "layout/inventory.h"
#include "model/views.h"
#include "models/tables.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The buffers that fairseq keeps among its weights, and that hold nothing learned.
bool is_marker(std::string_view name) {
  return name.ends_with(".version") || name.ends_with("._float_tensor");
}

}  // namespace

Mapping::Mapping(Rewrite& draft, Direction direction, Value stored_settings)
    : settings(std::move(stored_settings)), draft_(draft), direction_(direction) {
  for (const NamedTensor& named : take_inventory(draft.checkpoint).tensors) {
    if (!named.is_weight() || is_marker(named.name)) continue;
    if (to_fairseq()) {
      // transformers still reads TensorFlow's names for a norm.
      const std::string name = replace_all(named.name, "LayerNorm.gamma", "LayerNorm.weight");
      weights_[replace_all(name, "LayerNorm.beta", "LayerNorm.bias")] = named.tensor();
      continue;
    }
    for (auto& [name, tensor] : upgrade_fairseq_weight(named.name, named.tensor()))
      weights_[name] = std::move(tensor);
  }
}

void Mapping::set(const Dict& values) {
  for (const auto& [key, value] : values.entries) new_settings.set(*key.text(), value);
}

const Tensor* Mapping::find(const std::string& name) const {
  const auto found = weights_.find(name);
  return found == weights_.end() ? nullptr : &found->second;
}

std::vector<std::string> Mapping::names_below(const std::string& prefix) const {
  std::vector<std::string> names;
  for (auto next = weights_.lower_bound(prefix); next != weights_.end() && next->first.starts_with(prefix);
       ++next)
    names.push_back(next->first);
  return names;
}

std::optional<Tensor> Mapping::take(const std::string& name) {
  auto node = weights_.extract(name);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

Tensor Mapping::take_matrix(const std::string& name) {
  std::optional<Tensor> matrix = take(name);
  if (!matrix || matrix->shape.size() != 2 || matrix->element_count() == 0 || !is_floating(matrix->dtype))
    throw Error("it lacks the matrix " + name);
  check_expansion(*matrix);
  return std::move(*matrix);
}

void Mapping::put(std::string name, Tensor tensor) {
  if (!is_floating(tensor.dtype))
    throw Error(fmt::format("its weight for {} is {}, and only floating ones can be mapped", name,
                            name_of(tensor.dtype)));
  mapped_.entries.emplace_back(std::move(name), std::move(tensor));
}

std::int64_t Mapping::size_of(const std::string& name, std::size_t axis) const {
  const Tensor* tensor = find(name);
  return tensor && axis < tensor->shape.size() ? tensor->shape[axis] : 0;
}

std::int64_t Mapping::count_layers(const std::string& prefix) const {
  std::int64_t count = 0;
  while (!names_below(fmt::format("{}{}.", prefix, count)).empty()) ++count;
  return count;
}

void Mapping::move_weight(const NamePair& name) {
  if (std::optional<Tensor> tensor = take(from(name))) return put(to(name), std::move(*tensor));
  missing_.push_back(from(name));
}

void Mapping::move_module(const NamePair& name) {
  for (const char* kind : {".weight", ".bias"}) move_weight(name + same_name(kind));
}

void Mapping::move_fused(const NamePair& prefix, std::span<const Module> parts, Column column,
                         const std::string& kind) {
  const std::string whole_name = fmt::format("{}{}{}", prefix.other, parts.front().*column.names, kind);
  const auto part_name = [&](const Module& part) {
    return fmt::format("{}{}{}", prefix.fairseq, part.fairseq, kind);
  };
  const auto turned = [&](const Tensor& tensor) {
    return column.is_transposed && tensor.shape.size() == 2 ? contiguous(transposed(tensor)) : tensor;
  };

  if (to_fairseq()) {
    const std::optional<Tensor> stored = take(whole_name);
    if (!stored || stored->shape.empty()) return missing_.push_back(whole_name);
    const Tensor whole = turned(*stored);
    const std::int64_t rows = whole.shape[0] / std::ssize(parts);
    require(rows * std::ssize(parts) == whole.shape[0], fmt::format("{} does not split evenly", whole_name));
    for (std::int64_t index = 0; index < std::ssize(parts); ++index)
      put(part_name(parts[index]), rows_of(whole, index * rows, rows));
    return;
  }
  std::vector<Tensor> tensors;
  for (const Module& part : parts) {
    std::optional<Tensor> tensor = take(part_name(part));
    if (tensor && !tensor->shape.empty()) {
      tensors.push_back(std::move(*tensor));
    } else {
      missing_.push_back(part_name(part));
    }
  }
  if (tensors.size() == parts.size()) put(whole_name, turned(stacked(tensors)));
}

void Mapping::move_layers(const NamePair& prefix, const NamePair& count, Column column, bool reads_encoder) {
  const std::int64_t stored = count_layers(from(prefix));
  const std::int64_t used = to_fairseq() ? settings[count.other].integer().value_or(stored) : stored;
  require(stored > 0, fmt::format("it has no {}0", from(prefix)));
  require(stored == 0 || (used > 0 && used <= stored),
          fmt::format("its {} is {}, but it has weights for {}", from(count), used, stored));
  if (!to(count).empty()) new_settings.set(to(count), used);

  for (std::int64_t layer = 0; layer < stored; ++layer) {
    const NamePair own = prefix + same_name(fmt::format("{}.", layer));
    if (layer >= used) {
      for (const std::string& name : names_below(from(own))) take(name);
      continue;
    }
    for (std::span<const Module> rest = layer_modules; !rest.empty();) {
      const auto fused = rest.first(std::ranges::count(rest, rest.front().*column.names, column.names));
      rest = rest.subspan(fused.size());
      if (fused.front().reads_encoder() && !reads_encoder) continue;
      for (const char* kind : {".weight", ".bias"}) move_fused(own, fused, column, kind);
    }
  }
  if (used > 0 && used < stored)
    warn("left_out",
         fmt::format("its {} is {}, so the other {} of {}* are left out, as transformers leaves them",
                     from(count), used, stored - used, from(prefix)));
}

void Mapping::leave_out(const std::string& prefix) {
  for (const std::string& name : names_below(prefix)) {
    take(name);
    left_out_.push_back(name);
  }
}

void Mapping::rename(std::string_view old, std::string_view replacement) {
  for (auto& [name, tensor] : std::exchange(weights_, {}))
    weights_[name.starts_with(old) ? std::string(replacement) + name.substr(old.size()) : name] =
        std::move(tensor);
}

void Mapping::copy_setting(const NamePair& name, const Value& fallback) {
  const Value stored = settings[from(name)];
  if (!stored.is_none() || !fallback.is_none())
    new_settings.set(to(name), stored.is_none() ? fallback : stored);
}

void Mapping::copy_required(const NamePair& name) {
  require(settings[from(name)].integer() > 0, fmt::format("its settings do not give {}", from(name)));
  copy_setting(name);
}

std::string Mapping::copy_activation(const NamePair& name, std::string_view fallback) {
  static const auto activations = std::to_array<NamePair>({{"relu", "relu"},
                                                           {"gelu", "gelu"},
                                                           {"gelu_accurate", "gelu_new"},
                                                           {"gelu_fast", "gelu_new"},
                                                           {"gelu_accurate", "gelu_fast"},
                                                           {"gelu_accurate", "gelu_pytorch_tanh"},
                                                           {"relu_squared", "relu2"},
                                                           {"swish", "swish"},
                                                           {"swish", "silu"},
                                                           {"tanh", "tanh"},
                                                           {"linear", "linear"}});
  const Value stored = settings[from(name)];
  const std::string_view activation = stored.text().value_or(fallback);
  const auto* known =
      std::ranges::find_if(activations, [&](const NamePair& pair) { return from(pair) == activation; });
  // fairseq takes the name swish, and then cannot run it. Only Marian is none of its models.
  const bool is_usable = known != activations.end() && (!to_fairseq() || known->fairseq != "swish" ||
                                                        settings["model_type"].text() == "marian");
  require(is_usable, fmt::format("its activation is {}", activation));
  if (!is_usable) return {};
  new_settings.set(to(name), to(*known));
  return known->fairseq;
}

void Mapping::require(bool condition, std::string reason) {
  if (!condition) reasons_.push_back(std::move(reason));
}

void Mapping::require_setting(std::string_view key, const Value& value) {
  const Value stored = settings[key];
  require(stored.is_none() || repr(stored) == repr(value),
          fmt::format("its {} is {}, not {}", key, repr(stored, 40), repr(value)));
}

Value Mapping::finish(std::string_view target_model) {
  require(missing_.empty(), "it lacks " + list_some(missing_, 4));
  require(weights_.empty(), "there is no place for " + list_some(names_below(""), 4));
  if (!reasons_.empty())
    throw Error(fmt::format("{} cannot express this model: {}", target_model, join(reasons_, "; ")));
  if (!left_out_.empty())
    warn("left_out", fmt::format("{} has no place for these, which are left out: {}", target_model,
                                 join(left_out_, ", ")));
  return make_ordered_dict(std::move(mapped_));
}

}  // namespace ckpt
