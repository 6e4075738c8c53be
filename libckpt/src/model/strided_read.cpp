// Reads any view in bounded memory. A row-major range is cut into boxes, and each box is halved until its
// bytes lie close enough together to be fetched with one read.

#include <algorithm>
#include <cstring>

#include "ckpt/tensor.h"
#include "model/views.h"
#include "support/chunks.h"

namespace ckpt {
namespace {

struct Axis {
  std::uint64_t length;
  std::uint64_t from;  // bytes per step in the storage
  std::uint64_t to;    // and in the output

  std::uint64_t reach() const { return (length - 1) * from; }
};

template <std::size_t Size>
void copy_line(const Axis& axis, const std::byte* from, std::byte* to) {
  for (std::uint64_t step = 0; step < axis.length; ++step) {
    std::memcpy(to + step * axis.to, from + step * axis.from, Size);
  }
}

class StridedReader {
 public:
  explicit StridedReader(const Tensor& tensor) : storage_(*tensor.storage), size_(size_of(tensor.dtype)) {
    std::uint64_t to = size_;
    for (std::size_t axis = tensor.shape.size(); axis-- > 0;) {
      const std::uint64_t length = tensor.shape[axis];
      if (length > 1) axes_.insert(axes_.begin(), {length, tensor.strides[axis] * size_, to});
      to *= length;
    }
    if (axes_.empty()) axes_.push_back({1, size_, size_});
  }

  /// Reads the output bytes [begin, end) of the sub-array that starts at `axis`.
  void read_range(std::size_t axis, std::uint64_t source, std::uint64_t begin, std::uint64_t end,
                  std::byte* out) {
    const Axis step = axes_[axis];
    while (begin < end) {
      const std::uint64_t start = source + begin / step.to * step.from;
      const std::uint64_t within = begin % step.to;
      const std::uint64_t whole_steps = within == 0 ? (end - begin) / step.to : 0;
      std::uint64_t bytes = whole_steps * step.to;
      if (whole_steps > 0) {
        std::vector<Axis> box(axes_.begin() + static_cast<std::ptrdiff_t>(axis), axes_.end());
        box[0].length = whole_steps;
        read_box(box, start, out);
      } else {
        bytes = std::min(step.to - within, end - begin);
        read_range(axis + 1, start, within, within + bytes, out);
      }
      begin += bytes;
      out += bytes;
    }
  }

 private:
  void read_box(std::span<Axis> box, std::uint64_t source, std::byte* out) {
    std::uint64_t span = size_;
    std::uint64_t wanted = size_;
    for (const Axis& axis : box) {
      span += axis.reach();
      wanted *= axis.length;
    }
    // Reading a few pages too many is cheaper than another system call.
    constexpr std::uint64_t always_worth_reading = 16 << 10;
    if (span <= always_worth_reading || (span <= Scratch::capacity && span <= 8 * wanted)) {
      storage_.read(source, scratch_.bytes(span));
      copy_box(box, scratch_.bytes(span).data(), out);
      return;
    }
    Axis& widest = *std::ranges::max_element(box, {}, &Axis::reach);
    const std::uint64_t length = widest.length;
    const std::uint64_t half = length / 2;
    widest.length = half;
    read_box(box, source, out);
    widest.length = length - half;
    read_box(box, source + half * widest.from, out + half * widest.to);
    widest.length = length;
  }

  void copy_box(std::span<const Axis> box, const std::byte* from, std::byte* to) const {
    const Axis& axis = box.front();
    if (box.size() > 1) {
      for (std::uint64_t step = 0; step < axis.length; ++step) {
        copy_box(box.subspan(1), from + step * axis.from, to + step * axis.to);
      }
      return;
    }
    switch (size_) {
      case 1: return copy_line<1>(axis, from, to);
      case 2: return copy_line<2>(axis, from, to);
      case 4: return copy_line<4>(axis, from, to);
      case 8: return copy_line<8>(axis, from, to);
      default: return copy_line<16>(axis, from, to);
    }
  }

  const Storage& storage_;
  std::size_t size_;
  std::vector<Axis> axes_;
  Scratch scratch_;
};

void apply_signs(const Tensor& tensor, std::span<std::byte> values) {
  const std::size_t part = component_size(tensor.dtype);
  for (std::size_t index = 0; index < values.size() / part; ++index) {
    const bool conjugated = tensor.conjugated && index % 2 == 1;
    if (conjugated != tensor.negated) values[(index + 1) * part - 1] ^= std::byte{0x80};
  }
}

}  // namespace

void Tensor::read(std::uint64_t first, std::span<std::byte> out) const {
  if (out.empty()) return;
  const std::size_t size = size_of(dtype);
  if (is_contiguous()) {
    storage->read((offset + first) * size, out);
    return;
  }
  StridedReader(*this).read_range(0, offset * size, first * size, first * size + out.size(), out.data());
  if (conjugated || negated) apply_signs(*this, out);
}

}  // namespace ckpt
