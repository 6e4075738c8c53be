#include "checkpoints/weights.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full.h>

#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "checkpoints/embedding_rows.h"
#include "checkpoints/tensors.h"
#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "nn/product.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

void check_names(const ParameterStore& store, const StoredWeights& stored) {
  std::vector<std::string> missing;
  for (const Parameter& parameter : store.parameters())
    if (!find_weight(stored, parameter) && !stored.fresh.contains(parameter.names.front()))
      missing.push_back(parameter.names.front());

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

void check_shape(const std::string& name, const Tensor& tensor, const Shape& wanted,
                 const Dictionary* dictionary, bool resizes_embeddings, bool is_matched) {
  if (!is_floating(tensor.dtype))
    throw Error(fmt::format("{} is of type {}, which cannot be trained or run", name, name_of(tensor.dtype)));
  if (tensor.shape == wanted) return;
  if (!dictionary || tensor.shape.size() != wanted.size() ||
      !std::equal(wanted.begin() + 1, wanted.end(), tensor.shape.begin() + 1))
    throw Error(fmt::format("{} is {}, but the model's flags make it {}", name, format_shape(tensor.shape),
                            format_shape(wanted)));

  if (is_matched) return;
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
    const at::Tensor copy = covered_by(other->second, at::empty_like(values));
    read_into(copy, other->second);
    if (!copy.view(at::kInt).equal(values.view(at::kInt)))
      throw Error(fmt::format("its {} differ, but the model shares them; leave out the --share-... flag",
                              join(parameter.names, " and ")));
  }
}

const std::vector<std::int32_t>* matched_rows(const StoredWeights& stored, const Parameter& parameter) {
  for (const std::string& name : parameter.names)
    if (const auto found = stored.rows.find(name); found != stored.rows.end()) return &found->second;
  return nullptr;
}

void read_parameter(const Parameter& parameter, const StoredWeights& stored, const at::Tensor& destination) {
  const Tensor& tensor = *find_weight(stored, parameter);
  const std::vector<std::int32_t>* rows = matched_rows(stored, parameter);
  const at::Tensor values = covered_by(tensor, rows ? at::empty(tensor.shape, at::kFloat) : destination);
  read_into(values, tensor);
  tensor.storage->verify();
  check_ties(parameter, stored, values);
  if (!rows) return;
  const at::Tensor table = values.view(tensor.shape);
  for (std::int64_t row = 0; row < std::min(std::ssize(*rows), destination.size(0)); ++row)
    if (const std::int32_t from = (*rows)[row]; from != StoredWeights::new_row && from < table.size(0))
      destination[row].copy_(table[from]);
}

/// Whether some rows have no stored values.
bool lacks_rows(const ParameterStore& store, const StoredWeights& stored) {
  return !stored.rows.empty() || std::ranges::any_of(store.parameters(), [&](const Parameter& parameter) {
    return std::cmp_less(find_weight(stored, parameter)->element_count(), parameter.size);
  });
}

void check_finite(const Parameter& parameter, const at::Tensor& values) {
  if (!is_finite(values))
    throw Error(parameter.names.front() + " holds NaN or an infinity", Hint{"use an earlier checkpoint"});
}

}  // namespace

const Tensor* find_weight(const StoredWeights& stored, const Parameter& parameter) {
  for (const std::string& name : parameter.names)
    if (const auto found = stored.tensors.find(name); found != stored.tensors.end()) return &found->second;
  return nullptr;
}

void check_weights(const ParameterStore& store, StoredWeights& stored, const Task& task,
                   bool resizes_embeddings) {
  check_names(store, stored);
  match_embedding_rows(stored, task, resizes_embeddings);
  blaming(stored.file, [&] {
    for (const auto& [name, parameter, marker, is_integer] : store.entries())
      if (parameter && stored.tensors.contains(name))
        check_shape(name, stored.tensors.at(name), parameter->shape, dictionary_of(name, task),
                    resizes_embeddings, stored.rows.contains(name));
  });
}

at::Tensor read_weights(const ParameterStore& store, const StoredWeights& stored, const at::Tensor& initial) {
  at::Tensor flat = initial;
  if (!flat.defined()) flat = lacks_rows(store, stored) ? store.draw() : store.allocate();
  blaming(stored.file, [&] {
    for (const Parameter& parameter : store.parameters())
      if (!stored.fresh.contains(parameter.names.front()))
        read_parameter(parameter, stored, parameter.view_of(flat));
    for (const Parameter& parameter : store.parameters()) check_finite(parameter, parameter.view_of(flat));
  });
  return flat;
}

void read_packed_weights(ParameterStore& store, const StoredWeights& stored, kernels::WeightType type) {
  const bool draws = lacks_rows(store, stored);
  blaming(stored.file, [&] {
    for (Parameter& parameter : store.parameters()) {
      const at::Tensor values = at::empty(parameter.shape, at::kFloat);
      if (draws) parameter.init.fill(values);
      read_parameter(parameter, stored, values);
      check_finite(parameter, values);
      if (parameter.use != Parameter::Use::other) parameter.packed = packed(values, type);
      if (parameter.use != Parameter::Use::only_projection) parameter.value = values;
    }
  });
}

bool is_finite(const at::Tensor& values) {
  if (values.numel() == 0) return true;
  const auto [lowest, highest] = values.aminmax();
  return std::isfinite(lowest.item<double>()) && std::isfinite(highest.item<double>());
}

const Parameter* find_nonfinite(const ParameterStore& store, const at::Tensor& flat) {
  if (is_finite(flat)) return nullptr;  // spares a GPU two waits for each parameter
  for (const Parameter& parameter : store.parameters())
    if (!is_finite(parameter.view_of(flat))) return &parameter;
  return nullptr;
}

void check_no_overflow(const ParameterStore& store, const std::filesystem::path& file) {
  if (store.weights().scalar_type() != at::kHalf) return;
  if (const Parameter* bad = find_nonfinite(store, store.weights()))
    throw Error(file, bad->names.front() + " has values beyond the range of fp16",
                Hint{"use --bf16, or neither"});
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
