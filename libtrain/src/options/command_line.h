#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "options/declaration.h"

namespace ckpt::train {

/// Arguments split into flags and operands. Each flag waits to be taken by the option that it belongs to.
class CommandLine {
 public:
  CommandLine() = default;
  /// Refuses a flag that is not in `catalogue`, and suggests the nearest that is.
  CommandLine(std::span<const std::string> arguments, std::span<const Declaration> catalogue);
  /// The same from values by their flags' names, with the operand under `data`.
  CommandLine(const Dict& settings, std::span<const Declaration> catalogue);

  bool contains(const std::string& name) const { return flags_.contains(name); }
  /// Removes a flag and returns its text, or True if it came without any.
  std::optional<Value> take(const std::string& name);

  std::vector<std::string> untaken() const;
  const std::vector<std::string>& operands() const { return operands_; }

 private:
  std::map<std::string, Value> flags_;
  std::vector<std::string> operands_;
};

/// The candidate that `word` most likely is a typo of.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);

}  // namespace ckpt::train
