#pragma once

#include <deque>
#include <map>
#include <string>

#include "dequantize/dequantizer.h"
#include "layout/inventory.h"

namespace ckpt {

/// A weight of the base, on its way to the merged model.
struct BaseWeight {
  std::string name;
  /// Not yet rounded.
  Tensor values;
  DType dtype = DType::float32;
  /// Null if the base does not store it, as with a tied head.
  const NamedTensor* stored = nullptr;
  bool is_changed = false;

  void change(Tensor changed) {
    values = std::move(changed);
    is_changed = true;
  }
};

/// The base's main weights, under the names that an adapter may call them by.
class BaseWeights {
 public:
  /// Throws if the base is of a kind that takes no adapter.
  BaseWeights(Rewrite& draft, const ExactValues& exact);

  const Value& config() const { return config_; }
  const Inventory& inventory() const { return inventory_; }
  std::deque<BaseWeight>& all() { return weights_; }

  /// Null if it has no such weight. transformers renames some on loading, and this undoes that.
  BaseWeight* find(const std::string& name);
  BaseWeight& add(BaseWeight weight);

  /// Rounds the changed weights and puts them into the draft.
  void store(std::optional<DType> dtype);

 private:
  Rewrite& draft_;
  Value config_;
  Inventory inventory_;
  std::deque<BaseWeight> weights_;
  std::map<std::string, BaseWeight*> by_name_;
};

}  // namespace ckpt
