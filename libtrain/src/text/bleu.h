#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ckpt::train {

/// Corpus BLEU with n-grams up to an order of at most 4, and one reference.
class Bleu {
 public:
  enum class Flavour {
    fairseq,    ///< a precision of zero makes the score zero
    sacrebleu,  ///< a precision of zero is smoothed exponentially
    add_one,    ///< fairseq's for one sentence: the counts of n-grams above 1 start at 1
  };

  /// Words outside the dictionary must not match, and must stay one word each when the text is tokenized.
  static constexpr std::string_view unknown_in_reference = "UNKNOWNTOKENINREF";
  static constexpr std::string_view unknown_in_hypothesis = "UNKNOWNTOKENINHYP";

  explicit Bleu(Flavour flavour, std::size_t order = max_order) : flavour_(flavour), order_(order) {}

  void add(std::span<const std::string> reference, std::span<const std::string> hypothesis);

  /// All that it has counted. The sums of several Bleus' counts score their sentences together.
  std::vector<std::int64_t*> counts();

  /// From 0 to 100.
  double score() const;
  /// The line that fairseq or sacreBLEU would print.
  std::string summary() const;

 private:
  static constexpr std::size_t max_order = 4;

  std::vector<double> precisions() const;
  double length_ratio() const;
  double brevity_penalty() const;

  Flavour flavour_;
  std::size_t order_;
  std::array<std::int64_t, max_order> matches_{};
  std::array<std::int64_t, max_order> totals_{};
  std::int64_t reference_words_ = 0;
};

}  // namespace ckpt::train
