#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ckpt {

/// A Perl-compatible pattern and its replacement, in which `\1`, `$1`, `${1}` and `\g<name>` are groups.
class Substitution {
 public:
  /// Throws if the pattern is malformed, or lacks a group that the replacement names.
  Substitution(std::string_view pattern, std::string_view replacement);

  /// Replaces every match. Null if there is none. Throws if the search takes too many steps.
  std::optional<std::string> apply(std::string_view text) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace ckpt
