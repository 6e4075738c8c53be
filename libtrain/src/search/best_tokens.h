#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace ckpt::train {

/// As [sentence, rank], best first. An index counts through all the tokens of one beam, then those of the
/// next.
struct Continuations {
  at::Tensor scores;
  at::Tensor indices;
};

/// What to subtract from each row of fp32 `logits` to make it log-probabilities, as [row, 1].
at::Tensor normalizers_of(const at::Tensor& logits);

/// The `count` highest of logit - normalizer + earlier score among each `beams` consecutive rows. NaN counts
/// as minus infinity, and the index beside such a score is arbitrary.
Continuations best_continuations(const at::Tensor& logits, const at::Tensor& normalizers,
                                 const at::Tensor& earlier, std::int64_t beams, std::int64_t count);

namespace plain {
Continuations best_continuations(const at::Tensor& logits, const at::Tensor& normalizers,
                                 const at::Tensor& earlier, std::int64_t beams, std::int64_t count);
}  // namespace plain

}  // namespace ckpt::train
