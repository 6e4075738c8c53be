#include "coder/rans_kernels.h"

#include <algorithm>
#include <cstring>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "coder/rans_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
HWY_BEFORE_NAMESPACE();
namespace ckpt::coder::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
using U32 = hn::ScalableTag<std::uint32_t>;

/// Moves the first lanes to where the mask is true. Highway has this only from 1.0.4 on.
HWY_INLINE hn::Vec<U32> expand(hn::Vec<U32> packed, hn::Mask<U32> mask) {
  return {_mm512_maskz_expand_epi32(mask.raw, packed.raw)};
}
#else
using U32 = hn::CappedTag<std::uint32_t, 8>;

HWY_INLINE hn::Vec<U32> expand(hn::Vec<U32> packed, hn::Mask<U32> mask) {
  alignas(32) static constexpr auto sources = [] {
    std::array<std::array<std::int32_t, 8>, 256> all{};
    for (std::size_t bits = 0; bits < all.size(); ++bits) {
      for (std::size_t lane = 1; lane < 8; ++lane)
        all[bits][lane] = all[bits][lane - 1] + static_cast<std::int32_t>(bits >> (lane - 1) & 1);
    }
    return all;
  }();
  std::uint8_t bits[8];
  hn::StoreMaskBits(U32(), mask, bits);
  return hn::TableLookupLanes(packed, hn::SetTableIndices(U32(), sources[bits[0]].data()));
}
#endif

using I32 = hn::RebindToSigned<U32>;
using F32 = hn::Rebind<float, U32>;
using Unsigned = hn::Vec<U32>;
using Signed = hn::Vec<I32>;

HWY_INLINE Signed as_signed(Unsigned value) { return hn::BitCast(I32(), value); }
HWY_INLINE Unsigned as_unsigned(Signed value) { return hn::BitCast(U32(), value); }
HWY_INLINE Signed all(std::int32_t value) { return hn::Set(I32(), value); }
HWY_INLINE Signed low_bits(Signed value, Signed count) {
  return hn::And(value, hn::Sub(hn::Shl(all(1), count), all(1)));
}

template <typename Word>
HWY_INLINE Signed load_words(const std::byte* from) {
  const auto words = hn::LoadU(hn::Rebind<Word, U32>(), reinterpret_cast<const Word*>(from));
  if constexpr (sizeof(Word) == 4) {
    return as_signed(words);
  } else {
    return hn::PromoteTo(I32(), words);
  }
}

/// Stores the low bits of each lane.
template <typename Word>
HWY_INLINE void store_words(Signed values, std::byte* to) {
  const hn::Rebind<Word, U32> d;
  if constexpr (sizeof(Word) == 4) {
    hn::StoreU(as_unsigned(values), d, reinterpret_cast<Word*>(to));
  } else {
    hn::StoreU(hn::DemoteTo(d, hn::And(values, all(hwy::LimitsMax<Word>()))), d, reinterpret_cast<Word*>(to));
  }
}

HWY_INLINE Signed look_up(const std::uint32_t* table, Signed index) {
  return as_signed(hn::GatherIndex(U32(), table, index));
}

/// One element for each lane. The last row of an array is filled up with copies of its last element.
template <typename Word>
class Rows {
 public:
  static constexpr std::size_t bytes = lanes * sizeof(Word);

  Rows(const std::byte* array, std::size_t count)
      : array_(array), whole_(count / lanes), count_((count + lanes - 1) / lanes) {
    for (std::size_t lane = 0; lane < lanes && whole_ < count_; ++lane) {
      const std::size_t element = std::min(whole_ * lanes + lane, count - 1);
      std::memcpy(last_ + lane * sizeof(Word), array + element * sizeof(Word), sizeof(Word));
    }
  }

  std::size_t count() const { return count_; }
  const std::byte* operator[](std::size_t row) const { return row < whole_ ? array_ + row * bytes : last_; }

 private:
  const std::byte* array_;
  std::size_t whole_;
  std::size_t count_;
  alignas(64) std::byte last_[bytes] = {};
};

/// Has `fill(row, to)` write each row of an array, whose last may be partial.
template <typename Word, typename Fill>
HWY_INLINE void fill_rows(std::byte* array, std::size_t count, const Fill& fill) {
  alignas(64) std::byte last[Rows<Word>::bytes];
  for (std::size_t row = 0; row * lanes < count; ++row)
    fill(row, row < count / lanes ? array + row * sizeof last : last);
  std::memcpy(array + count / lanes * sizeof last, last, count % lanes * sizeof(Word));
}

template <typename Step>
HWY_INLINE void upwards(const Step& step) {
#pragma GCC unroll 4
  for (std::size_t lane = 0; lane < lanes; lane += hn::Lanes(U32())) step(lane);
}

template <typename Step>
HWY_INLINE void downwards(const Step& step) {
#pragma GCC unroll 4
  for (std::size_t end = lanes; end > 0; end -= hn::Lanes(U32())) step(end - hn::Lanes(U32()));
}

/// Codes backwards: the last row first, and in each step the lanes upwards.
class Encoder {
 public:
  explicit Encoder(Stack& stack) : stack_(stack), top_(stack.words) {
    std::ranges::fill(states_, lowest_state);
  }

  /// For the three steps of a row, and then the states.
  bool has_room() const {
    return static_cast<std::size_t>(top_ - stack_.words) + 12 * lanes <= stack_.capacity;
  }

  /// A whole step, in passes over the lanes whose slow instructions do not wait for each other.
  HWY_INLINE void put_symbols(const std::int32_t* codes) {
    upwards([&](std::size_t lane) HWY_ATTR {
      const Signed frequency = hn::And(hn::Load(I32(), codes + lane), all(0xFFFF));
      const Unsigned state = hn::Load(U32(), states_ + lane);
      const auto is_full = hn::Not(hn::Lt(as_signed(hn::ShiftRight<32 - precision>(state)), frequency));
      hn::Store(spill(state, is_full), U32(), states_ + lane);
    });
    upwards([&](std::size_t lane) HWY_ATTR {
      const Unsigned state = hn::Load(U32(), states_ + lane);
      hn::Store(with_symbol(state, hn::Load(I32(), codes + lane)), U32(), states_ + lane);
    });
  }

  /// The low `count` bits, of at most 16.
  HWY_INLINE void put_bits(std::size_t lane, Signed bits, Signed count) {
    Unsigned state = hn::Load(U32(), states_ + lane);
    const Unsigned overflow = hn::Shr(hn::ShiftRight<16>(state), as_unsigned(hn::Sub(all(16), count)));
    state = spill(state, hn::Gt(as_signed(overflow), all(0)));
    hn::Store(hn::Or(hn::Shl(state, as_unsigned(count)), as_unsigned(low_bits(bits, count))), U32(),
              states_ + lane);
  }

  void finish() {
    std::memcpy(top_, states_, sizeof states_);
    stack_.size = static_cast<std::size_t>(top_ - stack_.words) + sizeof states_;
  }

 private:
  static HWY_INLINE Unsigned with_symbol(Unsigned state, Signed code) {
    const Signed frequency = hn::And(code, all(0xFFFF));
    // The quotient is below 2^20, so floats miss it by at most 1.
    const auto halved = hn::ConvertTo(F32(), as_signed(hn::ShiftRight<1>(state)));
    const auto factor = hn::Div(hn::Set(F32(), 2), hn::ConvertTo(F32(), frequency));
    const Unsigned guess = as_unsigned(hn::ConvertTo(I32(), hn::Mul(halved, factor)));
    const Signed rest = as_signed(hn::Sub(state, hn::Mul(guess, as_unsigned(frequency))));
    const Signed carry = hn::Sub(all(slot_count), frequency);
    const Signed correction = hn::Sub(hn::IfThenZeroElse(hn::Lt(rest, frequency), carry),
                                      hn::And(hn::BroadcastSignBit(rest), carry));
    const Signed slot = hn::Add(hn::Add(rest, correction), hn::ShiftRight<16>(code));
    return hn::Add(hn::ShiftLeft<precision>(guess), as_unsigned(slot));
  }

  HWY_INLINE Unsigned spill(Unsigned state, hn::Mask<I32> is_full) {
    const auto mask = hn::RebindMask(U32(), is_full);
    store_words<std::uint16_t>(as_signed(hn::Compress(state, mask)), top_);
    top_ += 2 * hn::CountTrue(U32(), mask);
    return hn::IfThenElse(mask, hn::ShiftRight<16>(state), state);
  }

  Stack& stack_;
  std::byte* top_;
  alignas(64) std::uint32_t states_[lanes];
};

/// Each step takes the lanes downwards. A load at the top of the words runs on into the states, never past
/// them.
class Decoder {
 public:
  explicit Decoder(std::span<const std::byte> stack)
      : words_(stack.data()), top_(static_cast<std::ptrdiff_t>(stack.size() - sizeof states_)) {
    std::memcpy(states_, words_ + top_, sizeof states_);
  }

  /// A whole step, in passes as the encoder's. `context_of(lane)` picks the tables, and `take` gets the
  /// symbols.
  template <typename ContextOf, typename Take>
  HWY_INLINE void take_symbols(const std::uint32_t* slots, const ContextOf& context_of, const Take& take) {
    alignas(64) std::int32_t entries[lanes];
    upwards([&](std::size_t lane) HWY_ATTR {
      const Signed slot = hn::And(as_signed(hn::Load(U32(), states_ + lane)), all(slot_count - 1));
      hn::Store(look_up(slots, hn::Or(hn::ShiftLeft<precision>(context_of(lane)), slot)), I32(),
                entries + lane);
    });
    upwards([&](std::size_t lane) HWY_ATTR {
      const Signed entry = hn::Load(I32(), entries + lane);
      const Signed frequency = hn::Add(hn::And(hn::ShiftRight<8>(entry), all(slot_count - 1)), all(1));
      const Unsigned quotient = hn::ShiftRight<precision>(hn::Load(U32(), states_ + lane));
      hn::Store(hn::Add(hn::Mul(as_unsigned(frequency), quotient), hn::ShiftRight<20>(as_unsigned(entry))),
                U32(), states_ + lane);
      take(lane, hn::And(entry, all(0xFF)));
    });
    downwards([&](std::size_t lane) HWY_ATTR { refill(lane, hn::Load(U32(), states_ + lane)); });
  }

  HWY_INLINE Signed take_bits(std::size_t lane, Signed count) {
    const Unsigned state = hn::Load(U32(), states_ + lane);
    refill(lane, hn::Shr(state, as_unsigned(count)));
    return low_bits(as_signed(state), count);
  }

  bool ended_well() const {
    return top_ == 0 && std::ranges::count(states_, lowest_state) == std::ptrdiff_t{lanes};
  }

 private:
  HWY_INLINE void refill(std::size_t lane, Unsigned state) {
    const auto is_low = hn::Eq(hn::ShiftRight<16>(state), hn::Zero(U32()));
    top_ -= static_cast<std::ptrdiff_t>(2 * hn::CountTrue(U32(), is_low));
    const Unsigned words = as_unsigned(load_words<std::uint16_t>(words_ + std::max<std::ptrdiff_t>(top_, 0)));
    const Unsigned filled = hn::Or(hn::ShiftLeft<16>(state), expand(words, is_low));
    hn::Store(hn::IfThenElse(is_low, filled, state), U32(), states_ + lane);
  }

  const std::byte* words_;
  std::ptrdiff_t top_;  // below 0 once the words have run out
  alignas(64) std::uint32_t states_[lanes];
};

bool encode_bytes(std::span<const std::byte> bytes, const std::uint32_t* codes, Stack& stack) {
  const Rows<std::uint8_t> rows(bytes.data(), bytes.size());
  Encoder encoder(stack);
  alignas(64) std::int32_t row_codes[lanes];
  for (std::size_t row = rows.count(); row-- > 0;) {
    if (!encoder.has_room()) return false;
    const std::byte* from = rows[row];
    upwards([&](std::size_t lane) HWY_ATTR {
      hn::Store(look_up(codes, load_words<std::uint8_t>(from + lane)), I32(), row_codes + lane);
    });
    encoder.put_symbols(row_codes);
  }
  encoder.finish();
  return true;
}

bool decode_bytes(std::span<const std::byte> stack, const std::uint32_t* slots, std::span<std::byte> out) {
  Decoder decoder(stack);
  fill_rows<std::uint8_t>(out.data(), out.size(), [&](std::size_t, std::byte* to) HWY_ATTR {
    decoder.take_symbols(
        slots, [](std::size_t) HWY_ATTR { return all(0); },
        [&](std::size_t lane, Signed symbols) HWY_ATTR { store_words<std::uint8_t>(symbols, to + lane); });
  });
  return decoder.ended_well();
}

/// A difference is a token, which has its sign and its first three bits, and then its other bits as they are.
template <typename Word>
struct Differences {
  static constexpr int spare_bits = 32 - 8 * static_cast<int>(sizeof(Word));
  static constexpr auto magnitude_bits = static_cast<std::int32_t>(hwy::LimitsMax<Word>() >> 1);

  static HWY_INLINE Signed at(const std::byte* row, std::size_t lane) {
    return load_words<Word>(row + lane * sizeof(Word));
  }
  static HWY_INLINE Signed magnitude(Signed word) { return hn::And(word, all(magnitude_bits)); }
  static HWY_INLINE Signed sign(Signed word) { return hn::AndNot(all(magnitude_bits), word); }
  static HWY_INLINE Signed wrapped(Signed value) {
    return hn::ShiftRight<spare_bits>(hn::ShiftLeft<spare_bits>(value));
  }
  /// From sign and magnitude to two's complement, and back.
  static HWY_INLINE Signed reordered(Signed word) {
    const Signed extended = wrapped(word);
    return hn::Xor(extended, magnitude(hn::BroadcastSignBit(extended)));
  }
  static HWY_INLINE Signed context(Signed reference, Contexts contexts) {
    const Signed above =
        hn::Sub(hn::ShiftRightSame(magnitude(reference), contexts.shift), all(contexts.lowest));
    return hn::Min(hn::Max(above, all(0)), all(contexts.count - 1));
  }
  static HWY_INLINE Signed plain_bits(Signed token) {
    return hn::Max(hn::Sub(hn::ShiftRight<3>(token), all(1)), all(0));
  }

  static HWY_INLINE Signed token_of(Signed value, Signed reference, Signed& distance) {
    const Signed difference =
        wrapped(hn::Sub(reordered(hn::Xor(value, sign(reference))), magnitude(reference)));
    const Signed negative = hn::BroadcastSignBit(difference);
    distance = hn::Xor(difference, negative);
    // As a float it starts with its length and its first bits, unless rounding carries into them.
    const Signed exact = hn::AndNot(hn::IfThenElseZero(hn::Gt(distance, all(1 << 24)), all(0xFF)), distance);
    const Signed bucket =
        hn::Sub(hn::ShiftRight<21>(hn::BitCast(I32(), hn::ConvertTo(F32(), exact))), all(512));
    return hn::Sub(hn::ShiftLeft<1>(hn::IfThenElse(hn::Lt(distance, all(4)), distance, bucket)), negative);
  }

  static HWY_INLINE Signed value_of(Signed token, Signed plain, Signed reference) {
    const Signed bucket = hn::ShiftRight<1>(token);
    const Signed head = hn::Min(bucket, hn::Or(hn::And(bucket, all(3)), all(4)));
    const Signed distance = hn::Or(hn::Shl(head, plain_bits(token)), plain);
    const Signed difference = hn::Xor(distance, hn::Neg(hn::And(token, all(1))));
    const Unsigned sum = hn::Add(as_unsigned(difference), as_unsigned(magnitude(reference)));
    return hn::Xor(reordered(as_signed(sum)), sign(reference));
  }

  static void count(const std::byte* values, const Referenced& job, Counts* counts) {
    const Rows<Word> rows(values, job.count);
    const Rows<Word> references(job.reference, job.count);
    const Contexts contexts = job.contexts;
    alignas(64) std::uint32_t symbols[lanes];
    for (std::size_t row = 0; row < rows.count(); ++row) {
      upwards([&](std::size_t lane) HWY_ATTR {
        const Signed reference = at(references[row], lane);
        Signed distance;
        const Signed token = token_of(at(rows[row], lane), reference, distance);
        hn::Store(as_unsigned(hn::Or(hn::ShiftLeft<8>(context(reference, contexts)), token)), U32(),
                  symbols + lane);
      });
      for (const std::uint32_t symbol : symbols) ++counts[symbol / symbol_count][symbol % symbol_count];
    }
  }

  static bool encode(const std::byte* values, const Referenced& job, const std::uint32_t* codes,
                     Stack& stack) {
    const Rows<Word> rows(values, job.count);
    const Rows<Word> references(job.reference, job.count);
    const Contexts contexts = job.contexts;
    Encoder encoder(stack);
    alignas(64) std::int32_t row_codes[lanes];
    alignas(64) std::int32_t distances[lanes];
    alignas(64) std::int32_t low_counts[lanes];
    for (std::size_t row = rows.count(); row-- > 0;) {
      if (!encoder.has_room()) return false;
      upwards([&](std::size_t lane) HWY_ATTR {
        const Signed reference = at(references[row], lane);
        Signed distance;
        const Signed token = token_of(at(rows[row], lane), reference, distance);
        const Signed low = hn::Min(plain_bits(token), all(16));
        if constexpr (sizeof(Word) == 4)
          encoder.put_bits(lane, hn::ShiftRight<16>(distance), hn::Sub(plain_bits(token), low));
        hn::Store(look_up(codes, hn::Or(hn::ShiftLeft<8>(context(reference, contexts)), token)), I32(),
                  row_codes + lane);
        hn::Store(distance, I32(), distances + lane);
        hn::Store(low, I32(), low_counts + lane);
      });
      upwards([&](std::size_t lane) HWY_ATTR {
        encoder.put_bits(lane, hn::Load(I32(), distances + lane), hn::Load(I32(), low_counts + lane));
      });
      encoder.put_symbols(row_codes);
    }
    encoder.finish();
    return true;
  }

  static bool decode(std::span<const std::byte> stack, const Referenced& job, const std::uint32_t* slots,
                     std::byte* out) {
    const Rows<Word> references(job.reference, job.count);
    const Contexts contexts = job.contexts;
    Decoder decoder(stack);
    alignas(64) std::int32_t tokens[lanes];
    alignas(64) std::int32_t lows[lanes];
    fill_rows<Word>(out, job.count, [&](std::size_t row, std::byte* to) HWY_ATTR {
      const std::byte* from = references[row];
      decoder.take_symbols(
          slots, [&](std::size_t lane) HWY_ATTR { return context(at(from, lane), contexts); },
          [&](std::size_t lane, Signed symbols) HWY_ATTR { hn::Store(symbols, I32(), tokens + lane); });
      downwards([&](std::size_t lane) HWY_ATTR {
        const Signed count = hn::Min(plain_bits(hn::Load(I32(), tokens + lane)), all(16));
        hn::Store(decoder.take_bits(lane, count), I32(), lows + lane);
      });
      downwards([&](std::size_t lane) HWY_ATTR {
        const Signed token = hn::Load(I32(), tokens + lane);
        Signed plain = hn::Load(I32(), lows + lane);
        if constexpr (sizeof(Word) == 4) {
          const Signed count = hn::Max(hn::Sub(plain_bits(token), all(16)), all(0));
          plain = hn::Or(plain, hn::ShiftLeft<16>(decoder.take_bits(lane, count)));
        }
        store_words<Word>(value_of(token, plain, at(from, lane)), to + lane * sizeof(Word));
      });
    });
    return decoder.ended_well();
  }
};

template <typename Work>
auto with_width(std::size_t width, const Work& work) {
  if (width == 1) return work(Differences<std::uint8_t>());
  return width == 2 ? work(Differences<std::uint16_t>()) : work(Differences<std::uint32_t>());
}

void count_differences(const std::byte* values, const Referenced& job, Counts* counts) {
  with_width(job.width, [&](auto kind) HWY_ATTR { kind.count(values, job, counts); });
}

bool encode_differences(const std::byte* values, const Referenced& job, const std::uint32_t* codes,
                        Stack& stack) {
  return with_width(job.width, [&](auto kind) HWY_ATTR { return kind.encode(values, job, codes, stack); });
}

bool decode_differences(std::span<const std::byte> stack, const Referenced& job, const std::uint32_t* slots,
                        std::byte* out) {
  return with_width(job.width, [&](auto kind) HWY_ATTR { return kind.decode(stack, job, slots, out); });
}

void fill_slots(const Counts& frequencies, std::uint32_t* slots) {
  const auto step = static_cast<std::uint32_t>(hn::Lanes(U32()));
  for (std::uint32_t symbol = 0; symbol < symbol_count; ++symbol) {
    const std::uint32_t frequency = frequencies[symbol];
    const std::uint32_t entry = symbol | (frequency - 1) << 8;
    std::uint32_t slot = 0;
    for (; slot + step <= frequency; slot += step)
      hn::StoreU(hn::Or(hn::Set(U32(), entry), hn::ShiftLeft<20>(hn::Iota(U32(), slot))), U32(),
                 slots + slot);
    for (; slot < frequency; ++slot) slots[slot] = entry | slot << 20;
    slots += frequency;
  }
}

}  // namespace ckpt::coder::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckpt::coder {

HWY_EXPORT(fill_slots);
HWY_EXPORT(count_differences);
HWY_EXPORT(encode_bytes);
HWY_EXPORT(encode_differences);
HWY_EXPORT(decode_bytes);
HWY_EXPORT(decode_differences);

void fill_codes(const Counts& frequencies, std::uint32_t* codes) {
  for (std::uint32_t start = 0; const std::uint32_t frequency : frequencies) {
    *codes++ = frequency | start << 16;
    start += frequency;
  }
}

void fill_slots(const Counts& frequencies, std::uint32_t* slots) {
  HWY_DYNAMIC_DISPATCH(fill_slots)(frequencies, slots);
}

void count_differences(const std::byte* values, const Referenced& job, Counts* counts) {
  HWY_DYNAMIC_DISPATCH(count_differences)(values, job, counts);
}

bool encode_bytes(std::span<const std::byte> bytes, const std::uint32_t* codes, Stack& stack) {
  return HWY_DYNAMIC_DISPATCH(encode_bytes)(bytes, codes, stack);
}

bool encode_differences(const std::byte* values, const Referenced& job, const std::uint32_t* codes,
                        Stack& stack) {
  return HWY_DYNAMIC_DISPATCH(encode_differences)(values, job, codes, stack);
}

bool decode_bytes(std::span<const std::byte> stack, const std::uint32_t* slots, std::span<std::byte> out) {
  return HWY_DYNAMIC_DISPATCH(decode_bytes)(stack, slots, out);
}

bool decode_differences(std::span<const std::byte> stack, const Referenced& job, const std::uint32_t* slots,
                        std::byte* out) {
  return HWY_DYNAMIC_DISPATCH(decode_differences)(stack, job, slots, out);
}

}  // namespace ckpt::coder
#endif
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)
