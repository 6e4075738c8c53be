#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "nn/attention.h"
#include "nn/sources.h"

namespace ckpt::train::fconv {

/// The operations in which tokens meet. Layers see only [token, channel], and so run unchanged on whole rows
/// and on one step of a search.
class Timeline {
 public:
  virtual ~Timeline() = default;

  /// `kernel` is [tap, channel, output].
  virtual at::Tensor convolve(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias) = 0;
  /// The tokens whose place in their row is a multiple of `stride`.
  virtual at::Tensor every(std::int64_t stride, const at::Tensor& input) = 0;
  /// Each token attends to those of every(stride) that precede it, and to a key and value of zeros.
  virtual at::Tensor attend_to_past(const at::Tensor& queries, const KeyValues& own, std::int64_t heads,
                                    std::int64_t stride) = 0;
  /// Each token attends to the part of `prompts` that belongs to its row.
  virtual at::Tensor attend_to_prompt(const at::Tensor& queries, const KeyValues& prompts,
                                      std::int64_t heads) = 0;
  /// The result of a function of the weights alone.
  virtual at::Tensor constant(const std::function<at::Tensor()>& compute) = 0;
};

/// Rows of different lengths, end to end.
class WholeRows : public Timeline {
 public:
  /// With `prompts` these are a decoder's rows, whose convolutions look back. An encoder's are centred.
  explicit WholeRows(std::vector<Span> rows, std::vector<Span> prompts = {})
      : pairs_{std::move(rows), std::move(prompts)} {}

  at::Tensor convolve(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias) override;
  at::Tensor every(std::int64_t stride, const at::Tensor& input) override;
  at::Tensor attend_to_past(const at::Tensor& queries, const KeyValues& own, std::int64_t heads,
                            std::int64_t stride) override;
  at::Tensor attend_to_prompt(const at::Tensor& queries, const KeyValues& prompts,
                              std::int64_t heads) override;
  at::Tensor constant(const std::function<at::Tensor()>& compute) override { return compute(); }

 private:
  /// Makes attention with a stride plain causal attention. A row is dealt into `stride` sequences, along each
  /// of which every query sees one key more than the last. They all start with the key of zeros.
  struct Strands {
    std::vector<Span> sequences;
    /// The tokens that have keys.
    at::Tensor keyed;
    /// The token, and the one among the keyed, at each place of the sequences.
    at::Tensor queries;
    at::Tensor keys;
    /// The place of each token.
    at::Tensor places;
  };

  const Strands& strands(std::int64_t stride, at::Device device);

  SequencePairs pairs_;
  std::map<std::int64_t, Strands> strands_;
};

/// One new token of each row at a time. Every step must make the same calls in the same order, by which each
/// call finds what it kept.
class Steps : public Timeline {
 public:
  /// Each prompt has the same number of consecutive rows.
  explicit Steps(std::vector<Span> prompts) : prompts_(std::move(prompts)) {}

  /// Starts the next step, and returns its number, from 0.
  std::int64_t advance();
  void keep_rows(const at::Tensor& rows);
  /// Which prompt each of so many rows attends to.
  SequencePairs prompt_pairs(std::int64_t rows) const { return prompts_.seen_by(rows); }
  void keep_prompts(const at::Tensor& prompts) { prompts_.keep(prompts); }

  at::Tensor convolve(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias) override;
  at::Tensor every(std::int64_t stride, const at::Tensor& input) override;
  at::Tensor attend_to_past(const at::Tensor& queries, const KeyValues& own, std::int64_t heads,
                            std::int64_t stride) override;
  at::Tensor attend_to_prompt(const at::Tensor& queries, const KeyValues& prompts,
                              std::int64_t heads) override;
  at::Tensor constant(const std::function<at::Tensor()>& compute) override;

 private:
  /// What the calls of one kind keep from step to step.
  template <typename State>
  struct Kept {
    std::deque<State> states;
    std::size_t used = 0;

    State& next() {
      if (used == states.size()) states.emplace_back();
      return states[used++];
    }
  };

  struct Past {
    KvCache store;
    KeyValues all;
    /// Which of them each row sees, as [row, time].
    at::Tensor seen;
  };

  Sources prompts_;
  std::int64_t time_ = -1;
  /// Each [row, tap, channel].
  Kept<at::Tensor> windows_;
  Kept<Past> pasts_;
  Kept<at::Tensor> constants_;
};

}  // namespace ckpt::train::fconv
