#include "nn/parameters.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros_like.h>

#include <utility>

#include "ckpt/error.h"

namespace ckpt::train {

void Init::fill(const at::Tensor& values) const {
  switch (kind) {
    case Kind::constant: values.fill_(scale); break;
    case Kind::normal: values.normal_(0, scale); break;
    case Kind::uniform: values.uniform_(-scale, scale); break;
  }
  if (zero_row) values[*zero_row].zero_();
}

Parameter& ParameterStore::add(const std::string& name, Shape shape, Init init) {
  constexpr std::int64_t max_elements = std::int64_t{1} << 40;
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) size *= extent;
  if (size > max_elements - size_)
    throw Error("the model would have over a trillion parameters; check its dimensions");

  Parameter& parameter = parameters_.emplace_back(
      Parameter{.shape = std::move(shape), .init = init, .offset = extent_, .size = size});
  size_ += size;
  extent_ += parameter.extent();
  tie(name, parameter);
  return parameter;
}

void ParameterStore::tie(const std::string& name, Parameter& parameter) {
  parameter.names.push_back(name);
  entries_.push_back({name, &parameter});
}

void ParameterStore::tie_all(const std::string& alias, const std::string& prefix) {
  for (Entry entry : std::vector(entries_)) {
    if (!entry.name.starts_with(prefix)) continue;
    entry.name.replace(0, prefix.size(), alias);
    if (entry.parameter) entry.parameter->names.push_back(entry.name);
    entries_.push_back(std::move(entry));
  }
}

void ParameterStore::add_marker(const std::string& name, float value, bool is_integer) {
  entries_.push_back({name, nullptr, value, is_integer});
}

std::int64_t ParameterStore::trained_size() const {
  std::int64_t total = 0;
  for (const Parameter& parameter : parameters_) total += parameter.frozen ? 0 : parameter.size;
  return total;
}

at::Tensor ParameterStore::allocate() const {
  at::Tensor flat = at::empty({extent_}, at::kFloat);
  for (const Parameter& parameter : parameters_)
    flat.slice(0, parameter.offset + parameter.size, parameter.offset + parameter.extent()).zero_();
  return flat;
}

at::Tensor ParameterStore::draw() const {
  at::Tensor flat = allocate();
  for (const Parameter& parameter : parameters_) parameter.init.fill(parameter.view_of(flat));
  return flat;
}

void ParameterStore::bind(at::Tensor flat) {
  weights_ = std::move(flat);
  for (Parameter& parameter : parameters_) parameter.value = parameter.view_of(weights_).variable_data();
}

void ParameterStore::enable_gradients() {
  gradients_ = at::zeros_like(weights_);
  for (Parameter& parameter : parameters_) {
    if (parameter.frozen) continue;
    parameter.value.requires_grad_();
    parameter.value.mutable_grad() = parameter.view_of(gradients_);
    parameter.value.register_hook([&parameter](const at::Tensor&) { parameter.touched = true; });
  }
}

void ParameterStore::clear_gradients() {
  gradients_.zero_();
  for (Parameter& parameter : parameters_) parameter.touched = false;
}

}  // namespace ckpt::train
