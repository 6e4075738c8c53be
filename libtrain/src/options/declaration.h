#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "ckpt/value.h"

namespace ckpt::train {

/// A `repeated` flag takes one value each time, and they add up to a list.
enum class Arity { none, one, optional, repeated };

enum class Support {
  full,
  default_only,  ///< a feature of fairseq that is missing here: any other value is refused
  no_effect,     ///< accepted, and reported as changing nothing
};

/// One option: its flags, its help, and the value that a checkpoint stores for it.
struct Declaration {
  /// The flag's name without dashes, followed by any older or shorter names.
  std::vector<std::string> names;
  Arity arity = Arity::one;
  std::string help;
  Value value;
  Support support = Support::full;
  /// The group of fairseq's `cfg` that stores it, or empty if none does.
  std::string group;
  /// The heading under which --help lists it.
  std::string heading;
  /// Empty if it takes any value.
  std::vector<std::string> choices;
};

/// `--max-tokens` or `-s`.
inline std::string flag_of(const std::string& name) { return (name.size() == 1 ? "-" : "--") + name; }

/// The name under which checkpoints store a flag: `max_tokens`.
inline std::string key_of(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace ckpt::train
