#pragma once

// A kernel is a function `execute<Number>(arguments, block)`, for each of `count_blocks(arguments)` blocks.
// A block has an `index` below `count`, and runs a function of the thread's number on all its threads:
//
//   block.run(work)          with nothing in return
//   block.reduce(work, op)   and gives every thread the results, combined by `op`
//
// Code outside those functions runs on every thread of a GPU but once on the host, so it must write nothing.

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define CKPT_DEVICE __device__ __forceinline__
#else
#define CKPT_DEVICE inline
#endif

namespace ckpt::train::gpu {

inline constexpr int block_threads = 256;

/// Blocks for `count` elements, at one for each thread.
constexpr std::int64_t count_tiles(std::int64_t count) { return (count + block_threads - 1) / block_threads; }

struct Plus {
  CKPT_DEVICE float operator()(float left, float right) const { return left + right; }
};

struct Larger {
  CKPT_DEVICE float operator()(float left, float right) const { return fmaxf(left, right); }
};

/// Neighbouring threads take neighbouring columns, and a column has the same thread in every call. So a
/// thread may read what it wrote in an earlier call.
template <typename Block, typename Visit>
CKPT_DEVICE void for_each_column(const Block& block, std::int64_t width, Visit visit) {
  block.run([&](int thread) {
    for (std::int64_t column = thread; column < width; column += block_threads) visit(column);
  });
}

template <typename Block, typename Term, typename Combine = Plus>
CKPT_DEVICE float reduce_columns(const Block& block, std::int64_t width, Term term, Combine combine = {},
                                 float identity = 0) {
  return block.reduce(
      [&](int thread) {
        float own = identity;
        for (std::int64_t column = thread; column < width; column += block_threads)
          own = combine(own, term(column));
        return own;
      },
      combine);
}

}  // namespace ckpt::train::gpu
