#include "checkpoints/tensors.h"

#include <ATen/ops/empty.h>

namespace ckpt::train {

DType dtype_of(at::ScalarType type) { return dtype_named(c10::getDtypeNames(type).first).value(); }

Tensor stored_form(const at::Tensor& tensor) {
  const auto owner = std::make_shared<const at::Tensor>(tensor.cpu().contiguous());
  const std::span bytes(static_cast<const std::byte*>(owner->const_data_ptr()), owner->nbytes());
  return make_tensor(dtype_of(tensor.scalar_type()), tensor.sizes().vec(), make_storage(bytes, owner));
}

void read_into(const at::Tensor& destination, const Tensor& stored, std::int64_t first) {
  const at::Tensor host =
      destination.is_cpu() ? destination : at::empty(destination.sizes(), destination.dtype());
  cast(stored, dtype_of(host.scalar_type()))
      .read(first, {static_cast<std::byte*>(host.mutable_data_ptr()), host.nbytes()});
  if (!destination.is_cpu()) destination.copy_(host);
}

}  // namespace ckpt::train
