#include "model/casting.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ckpt/error.h"
#include "kernels/numbers.h"
#include "model/meta.h"
#include "model/storages.h"
#include "support/chunks.h"
#include "support/limits.h"

namespace ckpt {
namespace {

class CastStorage final : public ElementStorage {
 public:
  CastStorage(StoragePtr source, DType from, DType to, bool clamp)
      : ElementStorage(source->size() / size_of(from), size_of(to)),
        source_(std::move(source)),
        from_(from),
        to_(to),
        clamp_(clamp) {}

  void verify() const override { source_->verify(); }

 private:
  void read_elements(std::uint64_t first, std::span<std::byte> out) const override {
    if (from_ == DType::float64 || to_ == DType::float64) {
      convert<double>(first, out);
    } else {
      convert<float>(first, out);
    }
  }

  template <typename Real>
  void convert(std::uint64_t first, std::span<std::byte> out) const {
    const Scratch stored;
    const Scratch decoded;
    for_each_block(0, out.size() / size_of(to_), block_elements, [&](std::uint64_t done, std::size_t count) {
      const auto bytes = stored.bytes(count * size_of(from_));
      source_->read((first + done) * size_of(from_), bytes);
      const std::span<Real> values = decode<Real>(from_, bytes, decoded);
      if (clamp_) {
        const auto largest = static_cast<Real>(largest_finite(to_));
        for (Real& value : values)
          value = std::isfinite(value) ? std::clamp(value, -largest, largest) : value;
      }
      encode(std::span<const Real>(values), to_, out.subspan(done * size_of(to_)).data());
    });
  }

  StoragePtr source_;
  DType from_;
  DType to_;
  bool clamp_;
};

}  // namespace

StoragePtr cast_storage(StoragePtr source, DType from, DType to, bool clamp) {
  if (from == to) return source;
  if (!is_floating(from) || !can_encode(to)) {
    throw Error(fmt::format("cannot cast {} to {}", name_of(from), name_of(to)));
  }
  if (is_meta(*source)) return meta_storage(checked_multiply(source->size() / size_of(from), size_of(to)));
  return std::make_shared<CastStorage>(std::move(source), from, to, clamp);
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  return make_tensor(dtype, tensor.shape, cast_storage(values_of(tensor), tensor.dtype, dtype));
}

}  // namespace ckpt
