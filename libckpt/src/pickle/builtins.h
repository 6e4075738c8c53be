#pragma once

#include <map>
#include <optional>

#include "pickle/long_strings.h"

namespace ckpt {

/// Older protocols spell bytes, sets and plain instances as calls. This turns them into what the newer ones
/// say directly, so that a value reads the same in every protocol.
class Builtins {
 public:
  explicit Builtins(LongStrings& long_strings) : long_strings_(long_strings) {}

  /// Null for any other call.
  std::optional<Value> evaluate(const Object& call);

 private:
  std::optional<Value> bytes_of(const Value& source, String::Kind kind);
  std::optional<Value> convert(const Value& source, String::Kind kind);

  LongStrings& long_strings_;
  // The source is kept so that its address stays unique. One shared string then never gets many copies.
  std::map<std::pair<const void*, String::Kind>, std::pair<Value, std::optional<Value>>> converted_;
};

}  // namespace ckpt
