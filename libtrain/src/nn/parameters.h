#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/tensor.h"
#include "kernels/packed.h"

namespace ckpt::train {

/// How a parameter's first values are drawn.
struct Init {
  enum class Kind { constant, normal, uniform };
  Kind kind = Kind::constant;
  /// The value, the standard deviation or the bound.
  double scale = 0;
  std::optional<std::int64_t> zero_row;

  void fill(const at::Tensor& values) const;
};

struct Parameter {
  /// A model that only generates packs its projections, and keeps no other copy of one with no other use.
  enum class Use { other, also_projection, only_projection };

  /// Its own name first, then any that are tied to it.
  std::vector<std::string> names;
  Shape shape;
  Init init;
  /// Its elements within the flat buffers.
  std::int64_t offset = 0;
  std::int64_t size = 0;
  /// A leaf view of the flat weights, whose gradient is a view of the flat gradients.
  at::Tensor value;
  /// Whether a gradient has reached it since they were last cleared.
  bool touched = false;
  /// It takes no gradient, and the optimizer's state has no place for it.
  bool frozen = false;
  /// By --freeze, and not by the model's design.
  bool frozen_by_user = false;
  Use use = Use::other;
  std::optional<kernels::PackedWeight> packed;

  Parameter& used_as(Use how) {
    use = how;
    return *this;
  }
  /// With the gap after it. In half precision the next then starts at a multiple of 16 bytes, without which
  /// cuBLAS would not use its fast kernels.
  std::int64_t extent() const { return (size + 7) / 8 * 8; }
  at::Tensor view_of(const at::Tensor& flat) const { return flat.narrow(0, offset, size).view(shape); }
};

/// Undefined for none.
inline at::Tensor value_of(const Parameter* parameter) { return parameter ? parameter->value : at::Tensor(); }

/// A model's parameters, laid out in the order in which fairseq registers them. Declaring them
/// allocates nothing, so a model can be sized and checked against a checkpoint before it takes any memory.
class ParameterStore {
 public:
  /// One key of the state dict: a parameter, or else a buffer of one constant that fairseq expects.
  struct Entry {
    std::string name;
    Parameter* parameter = nullptr;
    float marker = 0;
    bool is_integer = false;
  };

  ParameterStore() = default;
  ParameterStore(const ParameterStore&) = delete;
  ParameterStore& operator=(const ParameterStore&) = delete;

  Parameter& add(const std::string& name, Shape shape, Init init);
  void tie(const std::string& name, Parameter& parameter);
  /// Gives each entry whose name starts with `prefix` another, with `alias` in the place of that.
  void tie_all(const std::string& alias, const std::string& prefix);
  void add_marker(const std::string& name, float value, bool is_integer);

  std::deque<Parameter>& parameters() { return parameters_; }
  const std::deque<Parameter>& parameters() const { return parameters_; }
  const std::vector<Entry>& entries() const { return entries_; }
  /// In elements.
  std::int64_t size() const { return size_; }
  std::int64_t trained_size() const;
  /// Of a flat buffer, with the gaps that align the parameters.
  std::int64_t extent() const { return extent_; }

  /// A flat buffer in fp32 on the CPU, of which only the gaps are filled, with zeros.
  at::Tensor allocate() const;
  /// Fresh flat weights in fp32, on the CPU.
  at::Tensor draw() const;
  /// Makes the parameters views of `flat`.
  void bind(at::Tensor flat);
  void enable_gradients();
  void clear_gradients();

  at::Device device() const { return weights_.defined() ? weights_.device() : at::kCPU; }
  /// Undefined if the projections are packed.
  const at::Tensor& weights() const { return weights_; }
  const at::Tensor& gradients() const { return gradients_; }

 private:
  std::deque<Parameter> parameters_;
  std::vector<Entry> entries_;
  std::int64_t size_ = 0;
  std::int64_t extent_ = 0;
  at::Tensor weights_;
  at::Tensor gradients_;
};

/// The place of a module among a store's names: `scope / "fc1"`.
class Scope {
 public:
  explicit Scope(ParameterStore& store) : store_(&store) {}

  Scope operator/(const std::string& child) const {
    Scope scope = *this;
    scope.prefix_ += child + '.';
    return scope;
  }

  /// Such as `encoder.layers.0.`.
  const std::string& prefix() const { return prefix_; }

  /// The same place, for parameters that are not trained.
  Scope frozen() const {
    Scope scope = *this;
    scope.is_frozen_ = true;
    return scope;
  }

  Parameter& add(const std::string& name, Shape shape, Init init) const {
    Parameter& parameter = store_->add(prefix_ + name, std::move(shape), init);
    parameter.frozen = is_frozen_;
    return parameter;
  }
  Parameter& tie(const std::string& name, Parameter& parameter) const {
    store_->tie(prefix_ + name, parameter);
    return parameter;
  }
  void add_marker(const std::string& name, float value) const {
    store_->add_marker(prefix_ + name, value, false);
  }
  void add_integer_marker(const std::string& name, float value) const {
    store_->add_marker(prefix_ + name, value, true);
  }

 private:
  ParameterStore* store_;
  std::string prefix_;
  bool is_frozen_ = false;
};

}  // namespace ckpt::train
