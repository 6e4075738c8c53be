#pragma once

#include <cstdint>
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

  /// From 0 to `bound` - 1.
  std::uint64_t below(std::uint64_t bound);
  /// From 0 up to 1.
  double uniform();
  /// An index, with chances in proportion to `weights`.
  std::size_t weighted(std::span<const double> weights);
  /// `count` numbers below `bound`, which repeat only if `count` exceeds it.
  std::vector<std::int64_t> choose(std::int64_t bound, std::int64_t count);

  template <typename Item>
  void shuffle(std::vector<Item>& items) {
    for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::mt19937 engine_;
};

}  // namespace ckpt::train
