#pragma once

// The last check before a writer. It knows nothing of layouts, so that a wrong guess there cannot mislead it.

#include <cstdint>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// Why a step has left a tensor out.
enum class Excuse : std::uint8_t {
  none,
  named_by_user,
  /// It is no part of the model. That is believed of a layer's weight only if one of its size is still there.
  not_the_model,
};

class Guard {
 public:
  /// `copy` is an unchanged clone of `input`, or `input` itself.
  Guard(const Checkpoint& input, const Value& copy);

  /// Gives this excuse to each tensor that `root` lacks and that has none yet.
  void excuse(const Value& root, Excuse why);

  /// Throws if `output` lacks a tensor that has no excuse, or whose excuse does not hold.
  void check(const Value& output) const;

 private:
  Checkpoint input_;
  /// The copy's tensors, in the order of the input's.
  std::vector<Value> tensors_;
  std::vector<Excuse> excuses_;
};

/// Checks what the steps so far have left, and ends the watch: a writer, or a mapping to another model's
/// names, accounts for each tensor by itself.
void pass_guard(Rewrite& draft);

}  // namespace ckpt
