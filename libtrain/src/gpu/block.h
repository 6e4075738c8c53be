#pragma once

// A kernel is a function `execute<Number>(arguments, block)`, for each of `count_blocks(arguments)` blocks.
// A block has an `index` below `count`, and runs a function of the thread's number on all its threads:
//
//   block.run(work)          with nothing in return
//   block.reduce(work, op)   and gives every thread the Floats that they return, each combined by `op`
//
// Code outside those functions runs on every thread of a GPU but once on the host, so it must write nothing.

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define CKPT_DEVICE __device__ __forceinline__
// An array stays in registers only if every index is a constant.
#define CKPT_UNROLL _Pragma("unroll")
#else
#define CKPT_DEVICE inline
#define CKPT_UNROLL
#endif

namespace ckpt::train::gpu {

inline constexpr int block_threads = 128;
/// A thread takes so many neighbouring elements at a time, which in half precision is one load.
inline constexpr int pack_lanes = 8;

template <int Count>
struct Floats {
  static constexpr int count = Count;
  float lanes[Count] = {};

  CKPT_DEVICE float& operator[](int lane) { return lanes[lane]; }
  CKPT_DEVICE float operator[](int lane) const { return lanes[lane]; }
};

using Pack = Floats<pack_lanes>;

/// The columns of one pack. The last pack of a row may have fewer than pack_lanes.
struct Columns {
  std::int64_t first;
  int count;

  CKPT_DEVICE Columns(std::int64_t pack, std::int64_t width)
      : first(pack * pack_lanes),
        count(width - first < pack_lanes ? static_cast<int>(width - first) : pack_lanes) {}

  template <typename Visit>
  CKPT_DEVICE void for_each_lane(Visit visit) const {
    CKPT_UNROLL
    for (int lane = 0; lane < pack_lanes; ++lane) {
      if (lane < count) visit(lane);
    }
  }
};

constexpr std::int64_t count_packs(std::int64_t width) { return (width + pack_lanes - 1) / pack_lanes; }
/// Blocks for `count` tasks, at one for each thread.
constexpr std::int64_t count_tiles(std::int64_t count) { return (count + block_threads - 1) / block_threads; }

struct Plus {
  CKPT_DEVICE float operator()(float left, float right) const { return left + right; }
};

struct Larger {
  CKPT_DEVICE float operator()(float left, float right) const { return fmaxf(left, right); }
};

/// Neighbouring threads take neighbouring packs, and a pack has the same thread in every call. So a thread
/// may read what it wrote in an earlier call.
template <typename Visit>
CKPT_DEVICE void for_packs_of(int thread, std::int64_t width, Visit visit) {
  for (std::int64_t pack = thread; pack * pack_lanes < width; pack += block_threads)
    visit(Columns(pack, width));
}

template <typename Block, typename Visit>
CKPT_DEVICE void for_each_pack(const Block& block, std::int64_t width, Visit visit) {
  block.run([&](int thread) { for_packs_of(thread, width, visit); });
}

/// `gather(columns, own)` takes a pack into the thread's own results, which begin as `start`.
template <typename Block, typename Results, typename Gather, typename Combine = Plus>
CKPT_DEVICE Results reduce_packs(const Block& block, std::int64_t width, Results start, Gather gather,
                                 Combine combine = {}) {
  return block.reduce(
      [&](int thread) {
        Results own = start;
        for_packs_of(thread, width, [&](Columns columns) { gather(columns, own); });
        return own;
      },
      combine);
}

}  // namespace ckpt::train::gpu
