#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data/tokens.h"

namespace ckpt::train {

using Phrases = std::vector<Tokens>;

/// How far one hypothesis has come with the phrases that it must contain. Immutable, so hypotheses share
/// them.
class Constraints {
 public:
  using Pointer = std::shared_ptr<const Constraints>;

  virtual ~Constraints() = default;

  /// Those of an empty hypothesis. Null if no phrase has a token.
  static Pointer start(const Phrases& phrases, bool in_order);

  /// The tokens that count towards the phrases so far: the hypothesis's bank.
  virtual std::int64_t bank() const = 0;
  virtual bool are_met() const = 0;
  /// The tokens that start a phrase or go on with one.
  virtual Tokens wanted() const = 0;
  virtual Pointer after(Token token) const = 0;
};

}  // namespace ckpt::train
