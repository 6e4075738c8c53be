#include "rewrite/guard.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "model/graph.h"
#include "model/paths.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::vector<const TensorRecord*> sorted_records(const Value& root) {
  const std::vector<TensorRecord*> records = all_records(root);
  std::vector<const TensorRecord*> sorted(records.begin(), records.end());
  std::ranges::sort(sorted);
  return sorted;
}

/// Those of the suspects that some dict has under a name such as `fc.weight`.
std::unordered_set<const TensorRecord*> layer_weights(
    const Value& root, const std::unordered_set<const TensorRecord*>& suspects) {
  std::unordered_set<const TensorRecord*> weights;
  for_each_container(root, [&](const Value& container) {
    if (!container.fields()) return;
    for (const auto& [key, value] : container.fields()->entries) {
      if (is_one_of(last_part(key.text().value_or(""), "."), {"weight", "bias", "kernel", "kernel:0"}) &&
          suspects.contains(value.record()))
        weights.insert(value.record());
    }
  });
  return weights;
}

}  // namespace

Guard::Guard(const Checkpoint& input, const Value& copy) : input_(input) {
  for_each_container(copy, [&](const Value& value) {
    if (value.record()) tensors_.push_back(value);
  });
  excuses_.resize(tensors_.size());
}

void Guard::excuse(const Value& root, Excuse why) {
  const std::vector<const TensorRecord*> kept = sorted_records(root);
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    if (excuses_[index] == Excuse::none && !std::ranges::binary_search(kept, tensors_[index].record()))
      excuses_[index] = why;
  }
}

void Guard::check(const Value& output) const {
  const std::vector<const TensorRecord*> kept = sorted_records(output);
  std::vector<std::size_t> missing;
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    if (excuses_[index] != Excuse::named_by_user &&
        !std::ranges::binary_search(kept, tensors_[index].record()))
      missing.push_back(index);
  }
  if (missing.empty()) return;

  std::unordered_set<std::uint64_t> sizes = {0, 1};
  for (const TensorRecord* record : kept) sizes.insert(record->tensor.element_count());
  const std::vector<TensorRecord*> originals = all_records(input_.root);
  std::unordered_set<const TensorRecord*> lost;
  std::unordered_set<const TensorRecord*> suspects;
  for (const std::size_t index : missing) {
    if (excuses_[index] == Excuse::none) lost.insert(originals[index]);
    if (!sizes.contains(originals[index]->tensor.element_count())) suspects.insert(originals[index]);
  }
  if (!suspects.empty()) lost.merge(layer_weights(input_.root, suspects));
  if (lost.empty()) return;

  std::vector<std::string> paths;
  for_each_tensor(input_.root, [&](const std::string& path, const Value& tensor, std::span<const Value>) {
    if (lost.contains(tensor.record())) paths.push_back(path);
  });
  throw Error(input_.source.path,
              "the output would lack " + list_some(paths) + ", which may be a part of the model",
              Hint{"nothing was written; if that is meant, name them with `ckpt edit --drop`"});
}

void pass_guard(Rewrite& draft) {
  if (const auto guard = std::exchange(draft.guard, nullptr)) guard->check(draft.checkpoint.root);
}

}  // namespace ckpt
