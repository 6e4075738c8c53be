#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;
struct pcre2_real_match_data_8;

namespace ckpt::train {

/// A Perl-compatible regular expression over UTF-8. One thread at a time may use it.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);

  /// The first match in `text`, which must be valid UTF-8.
  std::optional<std::string_view> find(std::string_view text);

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
  std::unique_ptr<pcre2_real_match_data_8, void (*)(pcre2_real_match_data_8*)> match_;
};

}  // namespace ckpt::train
