#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt {

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

/// What follows the last of the `separators`, or all of the text.
inline std::string_view last_part(std::string_view text, std::string_view separators) {
  return text.substr(text.find_last_of(separators) + 1);
}

/// The pieces between any of the `separators`, empty ones included.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string lower_case(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
/// Null unless all of the text is one decimal integer.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);
/// A shell pattern, in which `*` also matches `/` and `.`.
bool matches_glob(const std::string& glob, const std::string& text);
/// `a, b, c and 4 more`.
std::string list_some(const std::vector<std::string>& names, std::size_t most = 3);

void append_utf8(std::string& out, char32_t code_point);
/// Takes one code point off the front. Null, taking nothing, if the text does not start with valid UTF-8.
std::optional<char32_t> take_utf8(std::string_view& text);

}  // namespace ckpt
