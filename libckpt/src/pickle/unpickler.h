#pragma once

#include <functional>
#include <optional>

#include "ckpt/checkpoint.h"
#include "io/cursor.h"
#include "pickle/long_strings.h"

namespace ckpt {

/// What a kind of file makes of the parts of a pickle that Python would hand to its code.
class PickleDialect {
 public:
  virtual ~PickleDialect() = default;

  /// The value of a persistent id.
  virtual Value resolve(const Value& id) = 0;
  /// The value of a call that this dialect knows. Null leaves it an inert Object.
  virtual std::optional<Value> evaluate(const Object& call) = 0;
  /// The value that `target` becomes once it has `state`. Null stores the state in the Object.
  virtual std::optional<Value> finish(const Value& target, const Value& state) = 0;
  /// True if finish() may take bytes that lie between the opcodes, as joblib's arrays do. Nothing can look
  /// ahead through those, so all that is memoized stays in memory, and the limit on values is lower.
  virtual bool has_payloads() const { return false; }
  /// Told at the start of each pickle.
  int protocol = 0;
  /// Those of the pickle that is being read.
  LongStrings long_strings;
};

/// Reads one pickle and leaves the cursor after it. Nothing is imported or called: the names that Python
/// would import are added to `owner.source.imports`. Cycles are left in the care of `owner.collector`.
Value unpickle(Cursor& cursor, PickleDialect& dialect, Checkpoint& owner);

}  // namespace ckpt
