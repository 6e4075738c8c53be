#include "kernels/product.h"

#define CKPT_DOT_TARGET HWY_AVX3_ZEN4
#include "kernels/targets.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cpp"
#include <hwy/foreach_target.h>

#include <type_traits>

#include "kernels/panels-inl.h"

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::train::kernels::HWY_NAMESPACE {

/// A word holds two elements that follow each other in the sum.
struct Bf16Dot {
  using Sum = Vector;

  Bf16Dot from(std::size_t /*row*/, std::size_t /*column*/) const { return {}; }
  static HWY_INLINE Sum start(std::size_t /*row*/) { return splat(0); }
  static HWY_INLINE Vector finish(Sum sum, std::size_t /*row*/, std::size_t /*column*/) { return sum; }

  static HWY_INLINE Vector add(Vector left, Vector right, Vector sum) {
    const hn::Repartition<hwy::bfloat16_t, Floats> pairs;
    Vector odd_terms = splat(0);
    sum = hn::ReorderWidenMulAccumulate(Floats(), hn::BitCast(pairs, left), hn::BitCast(pairs, right), sum,
                                        odd_terms);
    return hn::RearrangeToOddPlusEven(sum, odd_terms);
  }
};

/// Each word of `words` gets an element of `even` and one of `odd`, or a zero if that is null.
void interleave(const std::uint16_t* even, const std::uint16_t* odd, std::size_t count, float* words) {
  const hn::RebindToUnsigned<Floats> wide;
  const hn::Rebind<std::uint16_t, Floats> narrow;
  const auto put = [&](std::size_t first, auto load) HWY_ATTR {
    auto word = hn::PromoteTo(wide, load(even + first));
    if (odd) word = hn::Or(word, hn::ShiftLeft<16>(hn::PromoteTo(wide, load(odd + first))));
    Whole{first}.store(hn::BitCast(Floats(), word), words);
  };
  std::size_t first = 0;
  for (; first + lanes <= count; first += lanes)
    put(first, [&](const std::uint16_t* from) HWY_ATTR { return hn::LoadU(narrow, from); });
  if (first < count)
    put(first, [&](const std::uint16_t* from) HWY_ATTR { return hn::LoadN(narrow, from, count - first); });
}

/// A block whose rows are summed over, as words, if it lies so already. Otherwise it is empty.
View words_in(View block) { return block; }

View words_in(Bf16View block) {
  if (block.row_stride != 1 || block.rows % 2 != 0 || block.column_stride % 2 != 0 ||
      reinterpret_cast<std::uintptr_t>(block.data) % sizeof(float) != 0)
    return {};
  return {reinterpret_cast<const float*>(block.data), block.rows / 2, block.columns, 1,
          block.column_stride / 2};
}

/// Any such block as words, in `room`.
View copy_words(View block, Scratch& room) {
  room.assign(block);
  return room.view();
}

View copy_words(Bf16View block, Scratch& room) {
  const std::size_t depth = hwy::DivCeil(block.rows, 2);
  if (block.column_stride == 1) {
    room.reshape(depth, block.columns);
    for (std::size_t row = 0; row < block.rows; row += 2) {
      const std::uint16_t* const even = block.data + row * block.row_stride;
      interleave(even, row + 1 < block.rows ? even + block.row_stride : nullptr, block.columns,
                 room.row(row / 2));
    }
    return room.view();
  }
  room.reshape(block.columns, depth);
  for (std::size_t column = 0; column < block.columns; ++column) {
    room.row(column)[depth - 1] = 0;
    hwy::CopyBytes(block.data + column * block.column_stride, room.row(column), 2 * block.rows);
  }
  return room.view().transposed();
}

/// The same block in fp32, in `room`. It is contiguous along the same axis.
View widen(Bf16View block, Scratch& room) {
  const Bf16View lines = block.column_stride == 1 ? block : block.transposed();
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  room.reshape(lines.rows, lines.columns);
  for (std::size_t row = 0; row < lines.rows; ++row) {
    const auto* const from = reinterpret_cast<const hwy::bfloat16_t*>(lines.data + row * lines.row_stride);
    std::size_t first = 0;
    for (; first + lanes <= lines.columns; first += lanes)
      Whole{first}.store(hn::PromoteTo(Floats(), hn::LoadU(narrow, from + first)), room.row(row));
    if (const std::size_t rest = lines.columns - first; rest > 0)
      Whole{first}.store(hn::PromoteTo(Floats(), hn::LoadN(narrow, from + first, rest)), room.row(row));
  }
  return block.column_stride == 1 ? room.view() : room.view().transposed();
}

/// With FloatDot, blocks of bf16 are widened on their way into the cache.
template <typename Dot, typename Element>
void multiply_blocks(MatrixView<Element> left, MatrixView<Element> right, Destination product) {
  constexpr bool widens = std::is_same_v<Dot, FloatDot> && !std::is_same_v<Element, float>;
  constexpr std::size_t depth = widens ? block_depth : block_depth * sizeof(float) / sizeof(Element);
  thread_local hwy::AlignedVector<float> packed(block_depth * block_columns);
  thread_local Scratch room;
  const auto block_at = [&](std::size_t row, std::size_t column) {
    return column < right.columns ? right.slice(row, depth).slice_columns(column, block_columns)
                                  : MatrixView<Element>();
  };

  const auto in_place = [](MatrixView<Element> block) { return widens ? View() : words_in(block); };
  const auto copied = [](MatrixView<Element> block) {
    if constexpr (widens) {
      return widen(block, room);
    } else {
      return copy_words(block, room);
    }
  };

  for (std::size_t column = 0; column < right.columns; column += block_columns) {
    Destination part = product.from(0, column);
    for (std::size_t inner = 0; inner < right.rows; inner += depth, part.adds = true) {
      View block = in_place(block_at(inner, column));
      if (!block.data) block = copied(block_at(inner, column));
      pack_panels(block, packed.data());
      const Panels panels{packed.data(), block.columns, block.rows};
      Prefetcher next(words_in(inner + depth < right.rows ? block_at(inner + depth, column)
                                                          : block_at(0, column + block_columns)));

      const MatrixView<Element> rows = left.slice_columns(inner, depth);
      if (const View words = in_place(rows.transposed()); words.data && rows.column_stride == 1) {
        panels.multiply(words.transposed(), part, next, Dot());
        continue;
      }
      // The columns of a transpose lie so far apart that they would evict each other from the cache.
      for (std::size_t row = 0; row < rows.rows; row += strip_rows)
        panels.multiply(copied(rows.slice(row, strip_rows).transposed()).transposed(), part.from(row, 0),
                        next, Dot());
    }
  }
}

void multiply_fp32(View left, View right, Destination product) {
  multiply_blocks<FloatDot>(left, right, product);
}

void multiply_bf16(Bf16View left, Bf16View right, Destination product) {
  multiply_blocks<std::conditional_t<HWY_NATIVE_DOT_BF16, Bf16Dot, FloatDot>>(left, right, product);
}

}  // namespace ckpt::train::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::train::kernels {

HWY_EXPORT(multiply_fp32);
HWY_EXPORT(multiply_bf16);

void multiply_matrices(View left, View right, Destination product) {
  HWY_DYNAMIC_DISPATCH(multiply_fp32)(left, right, product);
}

void multiply_matrices(Bf16View left, Bf16View right, Destination product) {
  HWY_DYNAMIC_DISPATCH(multiply_bf16)(left, right, product);
}

}  // namespace ckpt::train::kernels
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
