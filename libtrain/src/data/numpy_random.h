#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

namespace ckpt::train {

/// Draws the same numbers as numpy.random.RandomState, on which fairseq's order of samples rests.
class NumpyRandom {
 public:
  explicit NumpyRandom(std::uint32_t seed) : engine_(seed) {}
  /// As RandomState([...]).
  static NumpyRandom from_key(std::span<const std::uint32_t> key);
  /// As fairseq seeds what it draws for one sample: with Python's hash of the three numbers.
  static NumpyRandom for_sample(std::int64_t seed, std::int64_t epoch, std::int64_t index);

  /// From 0 to `bound` - 1.
  std::uint64_t below(std::uint64_t bound);
  /// From 0 up to 1.
  double uniform();
  /// With mean 0 and deviation 1.
  double normal();
  /// An index, with chances in proportion to `weights`.
  std::size_t weighted(std::span<const double> weights);
  /// The same, from what cumulative_shares() made of the weights.
  std::size_t among(std::span<const double> cumulative);
  /// `count` numbers below `bound`, which repeat only if `count` exceeds it.
  std::vector<std::int64_t> choose(std::int64_t bound, std::int64_t count);

  template <typename Item>
  void shuffle(std::vector<Item>& items) {
    for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::mt19937 engine_;
  /// Normal numbers are made in pairs.
  std::optional<double> spare_normal_;
};

/// The running sums of `weights`, as fractions of the last.
std::vector<double> cumulative_shares(std::span<const double> weights);

}  // namespace ckpt::train
