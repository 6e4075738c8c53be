// One row of a transposed view is scattered over all of its storage. Such a view is therefore turned a band
// of rows at a time, by all the threads that want a part of that band, and then read from there.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "ckpt/tensor.h"
#include "model/strided_read.h"
#include "model/views.h"
#include "support/chunks.h"

namespace ckpt {
namespace {

/// The row-major bytes [begin, end) of a view.
class Band {
 public:
  Band(const StoragePtr& storage, Box view, std::uint64_t begin, std::uint64_t end)
      : storage_(storage),
        view_(std::move(view)),
        begin_(begin),
        unread_(static_cast<std::int64_t>(end - begin)),
        bytes_(std::make_unique_for_overwrite<std::byte[]>(end - begin)) {
    for (const Box& box : boxes_in(view_, begin, end)) add_parts(box);
  }

  bool is(const StoragePtr& storage, const Box& view, std::uint64_t begin) const {
    return begin == begin_ && storage_.lock() == storage && view == view_;
  }
  /// True once as much has been read as it has, or if nobody can want it again.
  bool is_spent() const { return unread_ <= 0 || storage_.expired(); }

  void read(const Storage& storage, std::uint64_t offset, std::span<std::byte> out) {
    // First the parts that no other thread is at, and then wait for the others.
    for (const bool waits : {false, true}) {
      for (Part& part : parts_) {
        if (part.is_filled) continue;
        const auto lock =
            waits ? std::unique_lock(part.mutex) : std::unique_lock(part.mutex, std::try_to_lock);
        if (!lock || part.is_filled) continue;
        read_box(storage, part.box, bytes_.get());
        part.is_filled = true;
      }
    }
    std::memcpy(out.data(), &bytes_[offset - begin_], out.size());
    unread_ -= std::ssize(out);
  }

 private:
  struct Part {
    Box box;
    std::mutex mutex;
    std::atomic<bool> is_filled = false;
  };

  void add_parts(Box box) {
    if (constexpr std::uint64_t largest = 1 << 20; box.byte_count() <= largest) {
      parts_.emplace_back().box = std::move(box);
      return;
    }
    Box rest = split_off_half(box);
    add_parts(std::move(box));
    add_parts(std::move(rest));
  }

  std::weak_ptr<const Storage> storage_;
  Box view_;
  std::uint64_t begin_;
  std::atomic<std::int64_t> unread_;
  std::unique_ptr<std::byte[]> bytes_;
  std::deque<Part> parts_;
};

/// The bands that are being read.
class Bands {
 public:
  /// Null if it is not there, and `is_worth_making` is false.
  std::shared_ptr<Band> find(const StoragePtr& storage, const Box& view, std::uint64_t begin,
                             std::uint64_t end, bool is_worth_making) {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::ranges::find_if(bands_, [&](const auto& band) { return band->is(storage, view, begin); });
    if (found != bands_.end()) {
      bands_.splice(bands_.begin(), bands_, found);
      return bands_.front();
    }
    if (!is_worth_making) return nullptr;
    // Each thread may be comparing two tensors, and a mean reads several.
    static const std::size_t most = 8 + 2 * std::min(std::thread::hardware_concurrency(), 32U);
    if (bands_.size() == most) bands_.pop_back();
    return bands_.emplace_front(std::make_shared<Band>(storage, view, begin, end));
  }

  void drop_spent() {
    const std::lock_guard lock(mutex_);
    bands_.remove_if([](const auto& band) { return band->is_spent(); });
  }

 private:
  std::mutex mutex_;
  std::list<std::shared_ptr<Band>> bands_;  // most recently used first
};

/// True if neighbours in the storage are so far apart in the values that one block does not hold them all.
bool is_turned(const Box& view) {
  for (auto outer = view.axes.begin(); outer != view.axes.end(); ++outer) {
    const auto strides_further = [&](const Axis& inner) { return inner.from > outer->from; };
    if (outer->from > 0 && outer->length * outer->to > block_bytes &&
        std::any_of(outer + 1, view.axes.end(), strides_further))
      return true;
  }
  return false;
}

/// A whole number of rows.
std::uint64_t band_bytes(const Box& view) {
  constexpr std::uint64_t largest = 16 << 20;
  const Axis& rows = *std::ranges::find_if(view.axes, [&](const Axis& axis) { return axis.to <= largest; });
  return largest / rows.to * rows.to;
}

void read_directly(const Storage& storage, const Box& view, std::uint64_t offset, std::span<std::byte> out) {
  for (Box& box : boxes_in(view, offset, offset + out.size())) read_box(storage, std::move(box), out.data());
}

void read_through_bands(const StoragePtr& storage, const Box& view, std::uint64_t offset,
                        std::span<std::byte> out) {
  static Bands bands;
  constexpr std::size_t largest_sample = 4 << 10;
  const bool is_sample = out.size() <= largest_sample;
  const std::uint64_t step = band_bytes(view);
  while (!out.empty()) {
    const std::uint64_t begin = offset / step * step;
    const std::uint64_t end = std::min(begin + step, view.byte_count());
    const std::span<std::byte> piece = out.first(std::min<std::uint64_t>(out.size(), end - offset));
    const std::shared_ptr<Band> band = bands.find(storage, view, begin, end, !is_sample);
    band ? band->read(*storage, offset, piece) : read_directly(*storage, view, offset, piece);
    bands.drop_spent();
    offset += piece.size();
    out = out.subspan(piece.size());
  }
}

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
  if (is_contiguous()) return storage->read((offset + first) * size, out);
  const Box view = box_of(*this);
  is_turned(view) ? read_through_bands(storage, view, first * size, out)
                  : read_directly(*storage, view, first * size, out);
  if (conjugated || negated) apply_signs(*this, out);
}

}  // namespace ckpt
