#pragma once

#include <random>
#include <span>

#include "support/testing.h"

namespace ckpt::testing {

/// Checkpoints of any structure: every kind of value, nested and shared, with cycles, and views of random
/// bytes.
class RandomGraph {
 public:
  RandomGraph(unsigned seed, std::span<const DType> dtypes) : random_(seed), dtypes_(dtypes) {}

  Checkpoint checkpoint() && {
    Dict weights;
    for (std::int64_t index = below(8); index >= 0; --index)
      weights.set("layers." + std::to_string(index) + ".weight", tensor());
    result_.root =
        Dict{{"model", make_ordered_dict(std::move(weights))}, {"extra", container(0)}, {"more", value(0)}};
    return std::move(result_);
  }

 private:
  std::int64_t below(std::size_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  std::string bytes(std::size_t count) {
    std::string noise(count, '\0');
    for (char& byte : noise) byte = static_cast<char>(random_());
    return noise;
  }

  Tensor fresh() {
    const DType dtype = dtypes_[below(dtypes_.size())];
    Shape shape(below(4));
    for (std::int64_t& length : shape) length = below(20) == 0 ? 0 : 1 + below(4);
    // Random bits nearly always overflow a cast, so most floating tensors get small values.
    const bool is_tame = can_encode(dtype) && below(4) > 0;
    return make_tensor(
        dtype, shape,
        make_storage(is_tame ? bytes_of(cast(ramp(shape, 0.1F * static_cast<float>(below(3))), dtype))
                             : bytes(element_count(shape) * size_of(dtype))));
  }

  /// The same tensor, a copy, or a view that is turned, cut, stepped or repeated.
  Tensor derived(Tensor view) {
    if (view.shape.empty() || view.element_count() == 0) return view;
    const std::int64_t axis = below(view.shape.size());
    switch (below(6)) {
      case 0: return make_tensor(view.dtype, view.shape, make_storage(bytes_of(view)));
      case 1: return transposed(view);
      case 2: return rows_of(view, below(view.shape[0]), 1);
      case 3:
        view.shape[axis] = (view.shape[axis] + 1) / 2;
        view.strides[axis] *= 2;
        return view;
      case 4: view.strides[axis] = 0; return view;
      default: return view;
    }
  }

  Tensor tensor() {
    return tensors_.emplace_back(
        tensors_.empty() || below(2) == 0 ? fresh() : derived(tensors_[below(tensors_.size())]));
  }

  Value value(int depth) {
    switch (below(depth < 4 ? 14 : 10)) {
      case 0: return {};
      case 1: return below(2) == 0;
      case 2: return static_cast<std::int64_t>(random_()) >> below(64);
      case 3: return 1.0 / static_cast<double>(below(4));
      case 4: return "t\u00e9xt/" + std::to_string(below(3));
      case 5: return String{below(2) == 0 ? String::Kind::bytes : String::Kind::python2, bytes(below(300))};
      case 6: return String{String::Kind::big_integer, bytes(9) + '\1'};
      case 7:
        return shared_.emplace_back(TensorRecord{.tensor = tensor(), .kind = TensorRecord::Kind::parameter});
      case 8: return tensor();
      case 9: return shared_.empty() ? Value() : again(shared_[below(shared_.size())]);
      default: return container(depth + 1);
    }
  }

  Value again(const Value& shared) const {
    result_.collector->watch(shared);
    return shared;
  }

  Value container(int depth) {
    const std::int64_t count = below(5);
    if (below(5) == 0) {
      std::vector<Value> items;
      while (std::ssize(items) < count) items.push_back(value(depth));
      return shared_.emplace_back(make_tuple(std::move(items)));
    }
    // It can be referred to before it is filled, which makes cycles.
    const std::array<Value, 4> kinds = {make_list(), Dict(), make_ordered_dict(), make_namespace({})};
    Value made = shared_.emplace_back(kinds[below(kinds.size())]);
    for (std::int64_t index = 0; index < count; ++index) {
      const Value child = value(depth);
      if (made.sequence()) {
        made.sequence()->items.push_back(child);
      } else {
        const std::array<Value, 4> keys = {index, "key" + std::to_string(index),
                                           "a/b~" + std::to_string(index), std::string(index, '.')};
        made.fields()->entries.emplace_back(keys[below(keys.size())], child);
      }
    }
    return made;
  }

  std::mt19937_64 random_;
  std::span<const DType> dtypes_;
  Checkpoint result_ = in_memory({});
  std::vector<Tensor> tensors_;
  std::vector<Value> shared_;
};

}  // namespace ckpt::testing
