#include "view.h"

#include "interruptibly.h"
#include "model/storages.h"

namespace ckpt::python {
namespace {

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto of = [&](Code code, std::uint16_t lanes = 1) {
    const auto bits = static_cast<std::uint8_t>(8 * size_of(dtype) / lanes);
    return nb::dlpack::dtype{static_cast<std::uint8_t>(code), bits, lanes};
  };
  switch (dtype) {
    using enum DType;
    case float64:
    case float32:
    case float16: return of(Code::Float);
    case bfloat16: return of(Code::Bfloat);
    case float8_e4m3fn: return of(Code::Float8_E4M3FN);
    case float8_e4m3fnuz: return of(Code::Float8_E4M3FNUZ);
    case float8_e5m2: return of(Code::Float8_E5M2);
    case float8_e5m2fnuz: return of(Code::Float8_E5M2FNUZ);
    case float8_e8m0fnu: return of(Code::Float8_E8M0FNU);
    case float4_e2m1fn_x2: return of(Code::Float4_E2M1FN, 2);
    case complex128:
    case complex64:
    case complex32: return of(Code::Complex);
    case int64:
    case int32:
    case int16:
    case int8: return of(Code::Int);
    case uint64:
    case uint32:
    case uint16:
    case uint8: return of(Code::UInt);
    case boolean: return of(Code::Bool);
    default: throw nb::buffer_error(("DLPack has no type for " + std::string(name_of(dtype))).c_str());
  }
}

DType integer_as_wide_as(DType dtype) {
  if (dtype == DType::qint8) return DType::int8;
  if (dtype == DType::qint32) return DType::int32;
  for (const DType integer : {DType::uint8, DType::uint16, DType::uint32, DType::uint64}) {
    if (size_of(integer) == size_of(dtype)) return integer;
  }
  throw Error("no integer is as wide as " + std::string(name_of(dtype)));
}

}  // namespace

View View::copy() const { return View(make_tensor(tensor_.dtype, tensor_.shape, values_of(tensor_))); }

View View::bits() const {
  View result = tensor_.conjugated || tensor_.negated ? copy() : *this;
  result.tensor_.dtype = integer_as_wide_as(tensor_.dtype);
  return result;
}

View::Array View::array() const {
  // DLPack cannot say that a sign is yet to be applied.
  if (tensor_.conjugated || tensor_.negated) return copy().array();
  const nb::dlpack::dtype type = dlpack_type(tensor_.dtype);
  std::shared_ptr<StorageImage> image = image_->lock();
  if (!image) *image_ = image = std::make_shared<StorageImage>(tensor_.storage->size());

  const Extent extent = extent_of(tensor_);
  interruptibly([image, storage = tensor_.storage, extent](Progress& progress) {
    image->fill(*storage, extent, progress);
  });

  using Owner = std::shared_ptr<StorageImage>;
  const nb::capsule owner(new Owner(image), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const std::vector<std::size_t> shape(tensor_.shape.begin(), tensor_.shape.end());
  return {image->data() + extent.begin, shape.size(), shape.data(), owner, tensor_.strides.data(), type};
}

}  // namespace ckpt::python
