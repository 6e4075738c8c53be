#pragma once

#include <unordered_map>

#include "ckpt/value.h"

namespace ckpt {

/// While a pickle is read, its long strings stay in the file and stand-ins take their places. Most turn out
/// to be the bytes of a NumPy array, and so never need to be in memory.
class LongStrings {
 public:
  struct Entry {
    String::Kind kind;
    StoragePtr bytes;
    Value stand_in;
    Value loaded;
  };

  /// Returns the stand-in, which is no string, so that nothing can mistake it for an empty one.
  Value add(String::Kind kind, StoragePtr bytes);
  /// Null for any other value.
  const Entry* find(const Value& stand_in) const;
  /// Puts the strings themselves in place of the stand-ins that `root` still holds, and forgets all.
  void settle(Value& root);

 private:
  std::unordered_map<const void*, Entry> entries_;
};

}  // namespace ckpt
