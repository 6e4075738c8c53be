#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace ckpt::train {

/// An even sample of a text's lines, to learn a tokenizer from: learning takes ten times the text's memory.
class LineSample {
 public:
  void add(std::string line) {
    if (++seen_ <= most_lines) return lines_.push_back(std::move(line));
    if (const std::uint64_t place = random_() % seen_; place < most_lines) lines_[place] = std::move(line);
  }

  const std::vector<std::string>& lines() const { return lines_; }

 private:
  static constexpr std::uint64_t most_lines = 2'000'000;

  std::vector<std::string> lines_;
  std::uint64_t seen_ = 0;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the same text must give the same vocabulary
  std::mt19937_64 random_{1};
};

}  // namespace ckpt::train
