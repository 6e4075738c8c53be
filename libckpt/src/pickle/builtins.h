#pragma once

#include <map>
#include <optional>

#include "ckpt/value.h"

namespace ckpt {

/// Older protocols spell bytes, sets and plain instances as calls. This turns them into what the newer ones
/// say directly, so that a value reads the same in every protocol.
class Builtins {
 public:
  /// Null for any other call.
  std::optional<Value> evaluate(const Object& call);

 private:
  std::optional<Value> bytes_of(const Value& source, String::Kind kind);

  // The source is kept so that its address stays unique. One shared string then never gets many copies.
  std::map<std::pair<const void*, String::Kind>, std::pair<Value, Value>> converted_;
};

}  // namespace ckpt
