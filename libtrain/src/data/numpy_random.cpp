#include "data/numpy_random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace ckpt::train {
namespace {

/// Matsumoto and Nishimura's seeding of MT19937 from an array, as a seed sequence.
struct KeyedSeed {
  using result_type = std::uint32_t;  // NOLINT(readability-identifier-naming): the standard library's name

  template <typename Iterator>
  void generate(Iterator first, Iterator) const {
    constexpr std::uint32_t size = std::mt19937::state_size;
    std::array<std::uint32_t, size> state{19650218};
    const auto spread = [&](std::uint32_t at) { return state[at - 1] ^ (state[at - 1] >> 30); };
    for (std::uint32_t at = 1; at < size; ++at) state[at] = 1812433253 * spread(at) + at;

    std::uint32_t at = 1;
    const auto mix = [&](std::uint32_t multiplier, std::uint32_t addend) {
      state[at] = (state[at] ^ (spread(at) * multiplier)) + addend;
      if (++at < size) return;
      state[0] = state.back();
      at = 1;
    };
    for (std::size_t round = 0; round < std::max<std::size_t>(size, key.size()); ++round) {
      const auto index = static_cast<std::uint32_t>(round % key.size());
      mix(1664525, key[index] + index);
    }
    for (std::uint32_t round = 1; round < size; ++round) mix(1566083941, -at);
    state[0] = 0x80000000;
    std::ranges::copy(state, first);
  }

  std::span<const std::uint32_t> key;
};

}  // namespace

NumpyRandom NumpyRandom::from_key(std::span<const std::uint32_t> key) {
  NumpyRandom random(0);
  KeyedSeed seed{key};
  random.engine_.seed(seed);
  return random;
}

std::uint64_t NumpyRandom::below(std::uint64_t bound) {
  if (bound <= 1) return 0;
  const std::uint64_t mask = std::bit_ceil(bound) - 1;
  while (true) {
    std::uint64_t bits = engine_();
    if (mask > std::mt19937::max()) bits = bits << 32 | engine_();
    if ((bits & mask) < bound) return bits & mask;
  }
}

double NumpyRandom::uniform() {
  const std::uint64_t high = engine_() >> 5;
  const std::uint64_t low = engine_() >> 6;
  return static_cast<double>(high << 26 | low) * 0x1p-53;
}

std::size_t NumpyRandom::weighted(std::span<const double> weights) {
  std::vector<double> cumulative(weights.size());
  std::partial_sum(weights.begin(), weights.end(), cumulative.begin());
  const auto share = [total = cumulative.back()](double sum) { return sum / total; };
  return std::ranges::upper_bound(cumulative, uniform(), {}, share) - cumulative.begin();
}

std::vector<std::int64_t> NumpyRandom::choose(std::int64_t bound, std::int64_t count) {
  std::vector<std::int64_t> chosen(std::max(bound, count));
  if (count > bound) {
    std::ranges::generate(chosen, [&] { return static_cast<std::int64_t>(below(bound)); });
  } else {
    std::iota(chosen.begin(), chosen.end(), 0);
    shuffle(chosen);
    chosen.resize(count);
  }
  return chosen;
}

}  // namespace ckpt::train
