#pragma once

#include <optional>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "data/shortening.h"

namespace ckpt::train {

/// How the lines of input0, input1, ... become what a model reads.
///
/// To label:  [init] input0 </s> [separator] input1 </s>, where input1 may be absent.
/// To rank:   [init] option </s> [separator] input0 </s>, for each option of input1, input2, ...
struct SentenceLayout {
  bool ranks = false;
  std::optional<Token> init_token;
  std::optional<Token> separator_token;
  /// The initial token included. A longer option loses its </s>, as in fairseq.
  std::int32_t option_limit = no_limit;
  /// A ranking's context is cut to fit this, or else the longer of two inputs. Each keeps its </s>.
  std::int32_t sample_limit = no_limit;
  /// Applies last, to the whole.
  Shortening shortening;

  /// Of the source, or of the longest choice. Throws if `sample_limit` leaves no room for what must stay.
  std::int32_t measure(std::span<const std::int32_t> lengths) const;
  Sample assemble(std::int64_t id, const std::vector<Tokens>& inputs) const;
};

}  // namespace ckpt::train
