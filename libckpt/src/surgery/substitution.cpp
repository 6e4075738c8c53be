#include "surgery/substitution.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <array>
#include <cctype>
#include <utility>
#include <vector>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "support/shared_library.h"
#include "support/strings.h"

namespace ckpt {
namespace pcre {

constinit SharedLibrary library{CKPT_LIBRARY, "a regular expression"};

CKPT_IMPORT(library, pcre2_code_free);
CKPT_IMPORT(library, pcre2_compile);
CKPT_IMPORT(library, pcre2_get_error_message);
CKPT_IMPORT(library, pcre2_get_ovector_pointer);
CKPT_IMPORT(library, pcre2_match);
CKPT_IMPORT(library, pcre2_match_context_create);
CKPT_IMPORT(library, pcre2_match_context_free);
CKPT_IMPORT(library, pcre2_match_data_create_from_pattern);
CKPT_IMPORT(library, pcre2_match_data_free);
CKPT_IMPORT(library, pcre2_pattern_info);
CKPT_IMPORT(library, pcre2_set_match_limit);
CKPT_IMPORT(library, pcre2_substring_number_from_name);

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace pcre

namespace {

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

/// Takes a reference to a group off the front, and returns its number or name.
std::optional<std::string_view> take_group(std::string_view& text) {
  if (text.starts_with("$&")) {
    text.remove_prefix(2);
    return "0";
  }
  for (const auto& [opening, closing] : {std::pair<std::string_view, char>("${", '}'), {"\\g<", '>'}}) {
    const std::size_t end = text.find(closing);
    if (!text.starts_with(opening) || end == text.npos) continue;
    const std::string_view name = text.substr(opening.size(), end - opening.size());
    text.remove_prefix(end + 1);
    return name;
  }
  const std::string_view digits = text.substr(1, text.find_first_not_of("0123456789", 1) - 1);
  if ((text[0] != '$' && text[0] != '\\') || digits.empty()) return std::nullopt;
  text.remove_prefix(1 + digits.size());
  return digits;
}

/// Takes one character off the front, which may be escaped.
char take_literal(std::string_view& text) {
  if (text[0] == '\\' && (text.size() == 1 || std::isalpha(static_cast<unsigned char>(text[1])) != 0))
    throw Error(fmt::format("its replacement has the unknown escape {}", text.substr(0, 2)));
  if (text[0] == '\\' || text.starts_with("$$")) text.remove_prefix(1);
  const char letter = text[0];
  text.remove_prefix(1);
  return letter;
}

}  // namespace

struct Substitution::Compiled {
  /// Text, and then a group.
  struct Piece {
    std::string text;
    std::optional<std::size_t> group;
  };

  pcre::Owned<pcre2_code> code{nullptr, pcre::pcre2_code_free};
  pcre::Owned<pcre2_match_context> limits{pcre::pcre2_match_context_create(nullptr),
                                          pcre::pcre2_match_context_free};
  std::vector<Piece> replacement{1};

  std::size_t group_named(std::string_view name) const {
    std::uint32_t count = 0;
    pcre::pcre2_pattern_info(code.get(), PCRE2_INFO_CAPTURECOUNT, &count);
    const std::int64_t number = parse_integer(name).value_or(
        pcre::pcre2_substring_number_from_name(code.get(), code_units(std::string(name))));
    if (number >= 0 && number <= count) return number;
    throw Error(fmt::format("its replacement uses the group {}, and its pattern has {}", name,
                            format_count(count, "group")),
                Hint{"a group is a part in parentheses; before a digit, write ${1}"});
  }
};

Substitution::Substitution(std::string_view pattern, std::string_view replacement) {
  const auto compiled = std::make_shared<Compiled>();
  int status = 0;
  PCRE2_SIZE offset = 0;
  compiled->code.reset(pcre::pcre2_compile(code_units(pattern), pattern.size(),
                                           PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF, &status, &offset,
                                           nullptr));
  if (!compiled->code) {
    std::array<char, 256> cause{};
    pcre::pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(cause.data()), cause.size());
    throw Error(
        fmt::format("it is no valid regular expression: {} at character {}", cause.data(), offset + 1));
  }
  constexpr std::uint32_t most_steps = 200'000;
  pcre::pcre2_set_match_limit(compiled->limits.get(), most_steps);
  while (!replacement.empty()) {
    if (const auto group = take_group(replacement)) {
      compiled->replacement.back().group = compiled->group_named(*group);
      compiled->replacement.emplace_back();
    } else {
      compiled->replacement.back().text += take_literal(replacement);
    }
  }
  compiled_ = compiled;
}

std::optional<std::string> Substitution::apply(std::string_view text) const {
  const pcre::Owned<pcre2_match_data> match(
      pcre::pcre2_match_data_create_from_pattern(compiled_->code.get(), nullptr),
      pcre::pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre::pcre2_get_ovector_pointer(match.get());
  std::optional<std::string> result;
  std::size_t done = 0;
  // As in sed, no empty match follows another directly, or `(.*)` would be replaced twice.
  for (std::uint32_t flags = 0;; flags = PCRE2_NOTEMPTY_ATSTART) {
    const int groups = pcre::pcre2_match(compiled_->code.get(), code_units(text), text.size(), done, flags,
                                         match.get(), compiled_->limits.get());
    if (groups == PCRE2_ERROR_NOMATCH) return result ? result->append(text.substr(done)) : result;
    if (groups < 0) {
      throw Error(fmt::format("it passes the limit of 200,000 steps on {}", text),
                  Hint{"avoid a repetition inside a repetition, such as (\\w+\\.?)+"});
    }
    if (!result) result.emplace();
    result->append(text.substr(done, bounds[0] - done));
    for (const auto& [literal, group] : compiled_->replacement) {
      result->append(literal);
      if (group && std::cmp_less(*group, groups) && bounds[2 * *group] != PCRE2_UNSET)
        result->append(text.substr(bounds[2 * *group], bounds[2 * *group + 1] - bounds[2 * *group]));
    }
    done = bounds[1];
  }
}

}  // namespace ckpt
