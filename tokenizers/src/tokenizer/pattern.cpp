#include "tokenizer/pattern.h"

#include <fmt/format.h>
#include <pcre2.h>

#include <array>
#include <new>

#include "ckpt/error.h"

namespace ckpt {
namespace {

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

Error pattern_failure(int status) {
  std::array<char, 256> message{};
  pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return Error(fmt::format("a regular expression failed: {}", message.data()));
}

pcre2_match_data* match_of_this_thread() {
  constexpr std::uint32_t most_groups = 4;
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(most_groups, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  return match.get();
}

}  // namespace

Pattern::Pattern(std::string_view expression) : code_(nullptr, pcre2_code_free) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(units_of(expression), expression.size(), PCRE2_UTF, &status, &offset, nullptr));
  if (!code_) throw pattern_failure(status);
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where this fails, the pattern is interpreted
}

std::optional<std::string_view> Pattern::find(std::string_view text) const {
  if (text.empty()) return std::nullopt;
  pcre2_match_data* match = match_of_this_thread();
  const int status =
      pcre2_match(code_.get(), units_of(text), text.size(), 0, PCRE2_NO_UTF_CHECK, match, nullptr);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) throw pattern_failure(status);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match);
  return text.substr(bounds[0], bounds[1] - bounds[0]);
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  if (text.empty()) return {};
  constexpr std::uint32_t flags =
      PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_NO_UTF_CHECK;
  std::string result;
  PCRE2_SIZE size = 2 * text.size() + 16;
  int status = PCRE2_ERROR_NOMEMORY;
  // A first try that lacks room says how much it needs.
  for (int attempt = 0; attempt < 2 && status == PCRE2_ERROR_NOMEMORY; ++attempt) {
    result.resize(size);
    status = pcre2_substitute(code_.get(), units_of(text), text.size(), 0, flags, match_of_this_thread(),
                              nullptr, units_of(replacement), replacement.size(),
                              reinterpret_cast<PCRE2_UCHAR*>(result.data()), &size);
  }
  if (status < 0) throw pattern_failure(status);
  result.resize(size);
  return result;
}

}  // namespace ckpt
