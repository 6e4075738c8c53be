// A box is halved until the runs of the storage that it touches fit a buffer. They are fetched side by side,
// and copied from there in tiles that stay in the cache.

#include "model/strided_read.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "support/chunks.h"
#include "support/limits.h"

namespace ckpt {
namespace {

void add_boxes(std::vector<Box>& boxes, const Box& whole, std::size_t axis, std::uint64_t source,
               std::uint64_t begin, std::uint64_t end, std::uint64_t target) {
  const Axis step = whole.axes[axis];
  while (begin < end) {
    const std::uint64_t start = source + begin / step.to * step.from;
    const std::uint64_t within = begin % step.to;
    const std::uint64_t whole_steps = within == 0 ? (end - begin) / step.to : 0;
    const std::uint64_t bytes =
        whole_steps > 0 ? whole_steps * step.to : std::min(step.to - within, end - begin);
    if (whole_steps > 0) {
      boxes.push_back({{whole.axes.begin() + static_cast<std::ptrdiff_t>(axis), whole.axes.end()},
                       start,
                       target,
                       whole.element_size});
      boxes.back().axes.front().length = whole_steps;
    } else {
      add_boxes(boxes, whole, axis + 1, start, within, within + bytes, target);
    }
    begin += bytes;
    target += bytes;
  }
}

Box split_across(Box& box, std::size_t index) {
  Box rest = box;
  Axis& axis = box.axes[index];
  axis.length /= 2;
  rest.axes[index].length -= axis.length;
  rest.source += axis.length * axis.from;
  rest.target += axis.length * axis.to;
  return rest;
}

template <std::size_t Size>
void copy_plane(Axis outer, Axis inner, const std::byte* from, std::byte* to) {
  // So many cache lines of the source are visited again and again, one element further each time.
  constexpr std::size_t tile = 128;
  for_each_block(0, inner.length, tile, [&](std::uint64_t first, std::size_t count) {
    for (std::uint64_t line = 0; line < outer.length; ++line) {
      const std::byte* source = from + line * outer.from + first * inner.from;
      std::byte* target = to + line * outer.to + first * inner.to;
#pragma GCC unroll 4
      for (std::size_t step = 0; step < count; ++step)
        std::memcpy(target + step * inner.to, source + step * inner.from, Size);
    }
  });
}

/// There are at least two axes, and the innermost comes first.
void copy_box(std::span<const Axis> axes, std::size_t element_size, const std::byte* from, std::byte* to) {
  if (const Axis& outer = axes.back(); axes.size() > 2) {
    for (std::uint64_t step = 0; step < outer.length; ++step)
      copy_box(axes.first(axes.size() - 1), element_size, from + step * outer.from, to + step * outer.to);
    return;
  }
  switch (element_size) {
    case 1: return copy_plane<1>(axes[1], axes[0], from, to);
    case 2: return copy_plane<2>(axes[1], axes[0], from, to);
    case 4: return copy_plane<4>(axes[1], axes[0], from, to);
    case 8: return copy_plane<8>(axes[1], axes[0], from, to);
    default: return copy_plane<16>(axes[1], axes[0], from, to);
  }
}

/// Reads a run at each step of the axes, whose `to` count bytes of the buffer.
void fetch_runs(const Storage& storage, std::span<const Axis> axes, std::uint64_t source,
                std::span<std::byte> run) {
  if (axes.empty()) return storage.read(source, run);
  const Axis& outer = axes.back();
  for (std::uint64_t step = 0; step < outer.length; ++step) {
    fetch_runs(storage, axes.first(axes.size() - 1), source + step * outer.from,
               {run.data() + step * outer.to, run.size()});
  }
}

}  // namespace

std::uint64_t Box::byte_count() const {
  std::uint64_t bytes = element_size;
  for (const Axis& axis : axes) bytes *= axis.length;
  return bytes;
}

Box box_of(const Tensor& tensor) {
  const std::size_t size = size_of(tensor.dtype);
  Box box{.source = tensor.offset * size, .element_size = size};
  std::uint64_t to = size;
  for (std::size_t axis = tensor.shape.size(); axis-- > 0;) {
    const std::uint64_t length = tensor.shape[axis];
    if (length > 1) box.axes.insert(box.axes.begin(), {length, tensor.strides[axis] * size, to});
    to *= length;
  }
  if (box.axes.empty()) box.axes.push_back({1, size, size});
  return box;
}

std::vector<Box> boxes_in(const Box& whole, std::uint64_t begin, std::uint64_t end) {
  std::vector<Box> boxes;
  add_boxes(boxes, whole, 0, whole.source, begin, end, 0);
  return boxes;
}

Box split_off_half(Box& box) {
  const auto spread = [](const Axis& axis) { return std::pair(axis.reach(), axis.length); };
  return split_across(box, std::ranges::max_element(box.axes, {}, spread) - box.axes.begin());
}

void read_box(const Storage& storage, Box box, std::byte* out) {
  std::erase_if(box.axes, [](const Axis& axis) { return axis.length == 1; });
  std::ranges::sort(box.axes, {}, &Axis::from);

  // A run takes in the axes whose gaps cost less to read than another system call.
  constexpr std::uint64_t widest_gap = 4 << 10;
  constexpr std::uint64_t longest_run = 16 << 10;
  std::uint64_t run = box.element_size;
  std::size_t in_run = 0;
  for (; in_run < box.axes.size() && box.axes[in_run].from <= run + widest_gap; ++in_run)
    run += box.axes[in_run].reach();

  // An odd number of cache lines, so that the runs do not all compete for the same few places in the cache.
  std::uint64_t buffer_bytes = in_run == box.axes.size() ? run : ((run + 63) / 64 | 1) * 64;
  std::vector<Axis> fetched;
  std::vector<Axis> copied = box.axes;
  for (std::size_t axis = in_run; axis < copied.size() && buffer_bytes <= Scratch::capacity; ++axis) {
    fetched.push_back({copied[axis].length, copied[axis].from, buffer_bytes});
    copied[axis].from = buffer_bytes;
    buffer_bytes *= std::min<std::uint64_t>(copied[axis].length, Scratch::capacity);
  }
  if (buffer_bytes > Scratch::capacity) {
    Box rest = run > longest_run ? split_across(box, in_run - 1) : split_off_half(box);
    read_box(storage, std::move(box), out);
    return read_box(storage, std::move(rest), out);
  }

  const Scratch scratch;
  fetch_runs(storage, fetched, box.source, scratch.bytes(run));
  // Innermost goes the axis along which the output is closest together, and next that of the source.
  copied.resize(std::max<std::size_t>(copied.size(), 2), {1, 0, max_size});
  const auto inner = std::ranges::min_element(copied, {}, &Axis::to);
  std::rotate(copied.begin(), inner, inner + 1);
  if (constexpr std::uint64_t shortest_inner = 8;
      copied[0].length < std::min(shortest_inner, copied[1].length))
    std::swap(copied[0], copied[1]);
  copy_box(copied, box.element_size, scratch.bytes(buffer_bytes).data(), out + box.target);
}

}  // namespace ckpt
