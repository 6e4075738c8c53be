#include "data/numpy_random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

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

/// CPython's hash of a tuple of integers from 0 to 2^60, which is a round of xxHash64 for each.
std::int64_t tuple_hash(std::initializer_list<std::int64_t> items) {
  constexpr std::uint64_t prime1 = 11400714785074694791U;
  constexpr std::uint64_t prime2 = 14029467366897019727U;
  constexpr std::uint64_t prime5 = 2870177450012600261U;
  std::uint64_t hash = prime5;
  for (const std::int64_t item : items)
    hash = std::rotl(hash + static_cast<std::uint64_t>(item) * prime2, 31) * prime1;
  return static_cast<std::int64_t>(hash + (items.size() ^ prime5 ^ 3527539));
}

}  // namespace

NumpyRandom NumpyRandom::from_key(std::span<const std::uint32_t> key) {
  NumpyRandom random(0);
  KeyedSeed seed{key};
  random.engine_.seed(seed);
  return random;
}

NumpyRandom NumpyRandom::for_sample(std::int64_t seed, std::int64_t epoch, std::int64_t index) {
  // The remainder is taken in floating point, and in Python is never negative.
  constexpr double modulus = 1e6;
  const double remainder = std::fmod(static_cast<double>(tuple_hash({seed, epoch, index})), modulus);
  return NumpyRandom(static_cast<std::uint32_t>(remainder < 0 ? remainder + modulus : remainder));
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

double NumpyRandom::normal() {
  if (spare_normal_) return *std::exchange(spare_normal_, std::nullopt);
  // Marsaglia's polar method.
  while (true) {
    const double x = 2 * uniform() - 1;
    const double y = 2 * uniform() - 1;
    const double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    const double scale = std::sqrt(-2 * std::log(square) / square);
    spare_normal_ = scale * x;
    return scale * y;
  }
}

std::vector<double> cumulative_shares(std::span<const double> weights) {
  std::vector<double> cumulative(weights.size());
  std::partial_sum(weights.begin(), weights.end(), cumulative.begin());
  for (const double total = cumulative.back(); double& sum : cumulative) sum /= total;
  return cumulative;
}

std::size_t NumpyRandom::weighted(std::span<const double> weights) {
  return among(cumulative_shares(weights));
}

std::size_t NumpyRandom::among(std::span<const double> cumulative) {
  return std::ranges::upper_bound(cumulative, uniform()) - cumulative.begin();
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
