#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "ckpt/checkpoint.h"

namespace ckpt {

/// True of the values that can hold others.
inline bool is_container(const Value& value) {
  return value.dict() || value.sequence() || value.object() || value.record();
}

/// The same, but false of a tensor that holds no container, as most do not.
inline bool may_hold_values(const Value& value) {
  const TensorRecord* record = value.record();
  return record ? is_container(record->quantizer) || is_container(record->subclass) ||
                      is_container(record->attributes)
                : is_container(value);
}

/// True of a dict, or an instance of a dict subclass.
inline bool is_mapping(const Value& value) {
  return value.dict() || (value.object() && value.fields() == &value.object()->entries);
}

/// Visits each value that `parent` holds directly, keys included.
void for_each_child(const Value& parent, const std::function<void(Value&)>& visit);

/// Visits each container once, parents first. Throws if they nest deeper than the limit.
void for_each_container(const Value& root, const std::function<void(const Value&)>& visit);

/// Every distinct tensor, whatever its names.
std::vector<TensorRecord*> all_records(const Value& root);

/// The identities of the containers with a tensor somewhere below.
std::unordered_set<const void*> tensor_holders(const Value& root);

/// A checkpoint whose containers can be changed without touching `original`. Storages stay shared.
Checkpoint clone(const Checkpoint& original);
/// The same, but that it shares the tensors too, unless they hold values of their own.
Checkpoint clone_around_tensors(const Checkpoint& original);

/// Frees the reference cycles (parent pointers, as in OmegaConf) that reference counting cannot.
class CycleCollector {
 public:
  CycleCollector() = default;
  CycleCollector(const CycleCollector&) = delete;
  CycleCollector& operator=(const CycleCollector&) = delete;
  /// Empties whatever is reachable from the watched values and from nowhere else.
  ~CycleCollector();

  /// To be called for each value that gains a second parent: every cycle passes through one.
  void watch(const Value& value);

  /// How many copies of a container or string there are. With one, a walk can meet it only once.
  static long owners_of(const Value& value);

 private:
  std::vector<Value> watched_;
};

}  // namespace ckpt
