#pragma once

#include <map>

#include "torch/dialect.h"

namespace ckpt {

/// The ways in which a pickle that is a file of its own holds arrays: NumPy's, JAX's, Paddle's, joblib's, and
/// PyTorch's without torch.save.
class ArrayDialect final : public TorchDialect {
 public:
  /// `cursor` is the one that the pickle is read from.
  ArrayDialect(Cursor& cursor, Checkpoint& owner) : cursor_(cursor), owner_(owner) {}

  Value resolve(const Value& id) override;
  std::optional<Value> evaluate(const Object& call) override;
  std::optional<Value> finish(const Value& target, const Value& state) override;
  bool has_payloads() const override { return true; }

  bool met_joblib_array() const { return met_joblib_array_; }

 private:
  std::optional<NumpyType> array_type(const Value& dtype) const override;

  Value jax_array(const std::vector<Value>& arguments);
  std::optional<Value> permuted_array(const Object& call);
  Value torch_storage(const Value& bytes);
  Value joblib_array(const Value& wrapper);
  Value joblib_objects();

  Cursor& cursor_;
  Checkpoint& owner_;
  bool met_joblib_array_ = false;
  bool is_nested_ = false;
  /// By the string that holds each, which is kept so that its address stays unique.
  std::map<const void*, std::pair<Value, Value>> torch_storages_;
};

}  // namespace ckpt
