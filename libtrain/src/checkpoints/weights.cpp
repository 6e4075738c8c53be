#include "checkpoints/weights.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

#include <map>
#include <set>
#include <utility>

#include "checkpoints/tensors.h"
#include "ckpt/error.h"
#include "ckpt/text.h"
#include "report/messages.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

void check_names(const ParameterStore& store, const StoredWeights& stored) {
  std::vector<std::string> missing;
  for (const Parameter& parameter : store.parameters())
    if (!find_weight(stored, parameter)) missing.push_back(parameter.names.front());

  std::set<std::string> known;
  for (const ParameterStore::Entry& entry : store.entries()) known.insert(entry.name);
  std::vector<std::string> unexpected;
  for (const auto& entry : stored.tensors)
    if (!known.contains(entry.first) && !entry.first.ends_with("._float_tensor"))
      unexpected.push_back(printable(entry.first));

  if (missing.size() == store.parameters().size())
    throw Error(stored.file,
                fmt::format("none of its keys matches the model: it has {}, where the model has {}",
                            list_some(unexpected, 2), list_some(missing, 2)));
  std::vector<std::string> faults;
  if (!missing.empty()) faults.push_back("it lacks " + list_some(missing));
  if (!unexpected.empty()) faults.push_back("the model has no place for " + list_some(unexpected));
  if (!faults.empty())
    throw Error(stored.file,
                fmt::format("{}. Give the model's flags as it was trained, or leave out --arch to take "
                            "them from the checkpoint",
                            join(faults, ", and ")));
}

/// The dictionary whose symbols a parameter has rows for, or null.
const Dictionary* dictionary_of(const std::string& name, const Task& task) {
  if (name.ends_with("embed_tokens.weight") || name.ends_with("output_projection.weight") ||
      name.ends_with("lm_head.weight") || name.ends_with("lm_head.bias"))
    return name.starts_with("encoder.") ? &task.source_dictionary() : &task.target_dictionary();
  return nullptr;
}

void check_shape(const std::string& name, const Tensor& tensor, const Shape& wanted,
                 const Dictionary* dictionary, bool resizes_embeddings) {
  if (!is_floating(tensor.dtype))
    throw Error(fmt::format("{} is of type {}, which cannot be trained or run", name, name_of(tensor.dtype)));
  if (tensor.shape == wanted) return;
  if (!dictionary || tensor.shape.size() != wanted.size() ||
      !std::equal(wanted.begin() + 1, wanted.end(), tensor.shape.begin() + 1))
    throw Error(fmt::format("{} is {}, but the model's flags make it {}", name, format_shape(tensor.shape),
                            format_shape(wanted)));

  const bool trims = tensor.shape[0] > wanted[0];
  const std::string rows = format_count(std::abs(tensor.shape[0] - wanted[0]), "row");
  if (!resizes_embeddings)
    throw Error(
        fmt::format("{} has {} rows, but the dictionary gives {}. Check the dictionary and the languages; "
                    "if they are right, --resize-embeddings {} {} at the end",
                    name, format_count(tensor.shape[0]), dictionary->describe_size(),
                    trims ? "trims" : "pads it with", rows));
  note("{}: {} {} at the end", name, trims ? "trimmed" : "added", rows);
}

bool same_view(const Tensor& left, const Tensor& right) {
  return left.storage == right.storage && left.offset == right.offset && left.strides == right.strides;
}

/// The leading values of `destination` that `tensor` has rows for.
at::Tensor covered_by(const Tensor& tensor, const at::Tensor& destination) {
  return destination.view(-1).slice(0, 0, static_cast<std::int64_t>(tensor.element_count()));
}

/// fairseq would silently keep the last of several different values for one parameter.
void check_ties(const Parameter& parameter, const StoredWeights& stored, const at::Tensor& values) {
  const Tensor& first = *find_weight(stored, parameter);
  for (const std::string& name : parameter.names) {
    const auto other = stored.tensors.find(name);
    if (other == stored.tensors.end() || same_view(other->second, first)) continue;
    const at::Tensor copy = covered_by(other->second, at::empty({parameter.size}, at::kFloat));
    read_into(copy, other->second);
    if (!copy.view(at::kInt).equal(values.view(at::kInt)))
      throw Error(fmt::format("its {} differ, but the model shares them; leave out the --share-... flag",
                              join(parameter.names, " and ")));
  }
}

}  // namespace

const Tensor* find_weight(const StoredWeights& stored, const Parameter& parameter) {
  for (const std::string& name : parameter.names)
    if (const auto found = stored.tensors.find(name); found != stored.tensors.end()) return &found->second;
  return nullptr;
}

void check_weights(const ParameterStore& store, const StoredWeights& stored, const Task& task,
                   bool resizes_embeddings) {
  check_names(store, stored);
  blaming(stored.file, [&] {
    for (const auto& [name, parameter, marker, is_integer] : store.entries())
      if (parameter && stored.tensors.contains(name))
        check_shape(name, stored.tensors.at(name), parameter->shape, dictionary_of(name, task),
                    resizes_embeddings);
  });
}

at::Tensor read_weights(const ParameterStore& store, const StoredWeights& stored) {
  const bool has_gaps = std::ranges::any_of(store.parameters(), [&](const Parameter& parameter) {
    return std::cmp_less(find_weight(stored, parameter)->element_count(), parameter.size);
  });
  at::Tensor flat = has_gaps ? store.draw() : at::empty({store.size()}, at::kFloat);
  blaming(stored.file, [&] {
    for (const Parameter& parameter : store.parameters()) {
      const Tensor& tensor = *find_weight(stored, parameter);
      const at::Tensor values = covered_by(tensor, parameter.view_of(flat));
      read_into(values, tensor);
      tensor.storage->verify();
      check_ties(parameter, stored, values);
    }
  });
  return flat;
}

Value state_dict(const ParameterStore& store, const at::Tensor& flat) {
  Dict entries;
  std::map<const Parameter*, Tensor> tensors;
  for (const Parameter& parameter : store.parameters())
    tensors[&parameter] = stored_form(parameter.view_of(flat));
  for (const auto& [name, parameter, marker, is_integer] : store.entries())
    entries.entries.emplace_back(
        name, parameter ? tensors[parameter]
                        : stored_form(at::full({1}, marker, is_integer ? at::kLong : flat.scalar_type())));
  return make_ordered_dict(std::move(entries));
}

}  // namespace ckpt::train
