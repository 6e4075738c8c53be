#include "text/pattern.h"

#include <fmt/format.h>
#include <pcre2.h>

#include <array>
#include <new>

#include "ckpt/error.h"

namespace ckpt::train {
namespace {

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

Error pattern_failure(int status) {
  std::array<char, 256> message{};
  pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return Error(fmt::format("a regular expression failed: {}", message.data()));
}

}  // namespace

Pattern::Pattern(std::string_view expression)
    : code_(nullptr, pcre2_code_free), match_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free) {
  if (!match_) throw std::bad_alloc();
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(units_of(expression), expression.size(), PCRE2_UTF, &status, &offset, nullptr));
  if (!code_) throw pattern_failure(status);
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where this fails, the pattern is interpreted
}

std::optional<std::string_view> Pattern::find(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const int status =
      pcre2_match(code_.get(), units_of(text), text.size(), 0, PCRE2_NO_UTF_CHECK, match_.get(), nullptr);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) throw pattern_failure(status);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match_.get());
  return text.substr(bounds[0], bounds[1] - bounds[0]);
}

}  // namespace ckpt::train
