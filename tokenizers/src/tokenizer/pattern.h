#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace ckpt {

/// A Perl-compatible regular expression over valid UTF-8. Any thread may use it.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);

  /// The first match in `text`.
  std::optional<std::string_view> find(std::string_view text) const;
  bool is_in(std::string_view text) const { return find(text).has_value(); }
  /// Replaces every match. `$0` stands for the match, and `$1` for its first group.
  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
};

}  // namespace ckpt
