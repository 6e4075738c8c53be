#include "support/strings.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <utf8.h>

#include <array>
#include <charconv>
#include <iterator>

#include "support/spelling.h"

namespace ckpt {
namespace {

template <typename Number>
std::optional<Number> parse(std::string_view text) {
  Number number{};
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc() || end != last) return std::nullopt;
  return number;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  parts.reserve(8);  // as many as a weight's name has
  for (std::size_t end = 0; end != text.npos; text.remove_prefix(end + 1)) {
    end = separators.size() == 1 ? text.find(separators[0]) : text.find_first_of(separators);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string out;
  for (const std::string& part : parts) {
    if (&part != parts.data()) out += separator;
    out += part;
  }
  return out;
}

std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& letter : out) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return out;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  for (std::size_t at = text.find(from); at != text.npos; at = text.find(from)) {
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return out.append(text);
}

std::optional<std::int64_t> parse_integer(std::string_view text) { return parse<std::int64_t>(text); }

std::optional<double> parse_number(std::string_view text) { return parse<double>(text); }

bool matches_glob(const std::string& glob, const std::string& text) {
  return fnmatch(glob.c_str(), text.c_str(), 0) == 0 || is_spelling_of(glob, text);
}

std::string list_some(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() <= most) return join(names, ", ");
  const std::vector<std::string> shown(names.begin(), names.begin() + static_cast<std::ptrdiff_t>(most));
  return fmt::format("{} and {} more", join(shown, ", "), names.size() - most);
}

// Unchecked, since a pickle's text may hold lone surrogates.
void append_utf8(std::string& out, char32_t code_point) {
  utf8::unchecked::append(code_point, std::back_inserter(out));
}

std::optional<char32_t> take_utf8(std::string_view& text) {
  // A letter has at most four bytes, and ASCII needs no check.
  const std::string_view head = text.substr(0, 4);
  const auto* next = text.begin();
  if (text.empty() || ((text[0] & 0x80) != 0 && utf8::find_invalid(head.begin(), head.end()) == next))
    return std::nullopt;
  const char32_t code_point = utf8::unchecked::next(next);
  text = {next, text.end()};
  return code_point;
}

}  // namespace ckpt
