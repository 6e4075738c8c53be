#include "ckpt/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "support/strings.h"

namespace ckpt {
namespace {

bool is_invisible_control(char32_t c) {
  const bool changes_direction = c == 0x61C || c == 0x200E || c == 0x200F || (c >= 0x2028 && c <= 0x202E) ||
                                 (c >= 0x2066 && c <= 0x2069);
  return c < 0x20 || (c >= 0x7F && c < 0xA0) || changes_direction;
}

std::string escape(std::string_view text, bool controls_too) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const std::string_view start = text;
    const std::optional<char32_t> code_point = take_utf8(text);
    if (!code_point) text.remove_prefix(1);
    const std::string_view bytes = start.substr(0, start.size() - text.size());
    if (code_point && !(controls_too && is_invisible_control(*code_point))) {
      out += bytes;
    } else {
      for (const char byte : bytes) out += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
  }
  return out;
}

}  // namespace

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1023.95; ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit >= 2 ? 2 : 1, units[unit]);
}

std::string format_signed_bytes(std::int64_t bytes) {
  const auto bits = static_cast<std::uint64_t>(bytes);
  return bytes < 0 ? '-' + format_bytes(0 - bits) : (bytes > 0 ? "+" : "") + format_bytes(bits);
}

std::string format_count(std::uint64_t count) {
  return count < 1000 ? std::to_string(count)
                      : fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

std::string format_count(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string valid_utf8(std::string_view text) { return escape(text, false); }

std::string printable(std::string_view text) { return escape(text, true); }

std::string shell_quote(std::string_view word) {
  constexpr std::string_view harmless =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@%";
  if (!word.empty() && word.find_first_not_of(harmless) == word.npos) return std::string(word);
  if (printable(word) == word) return '\'' + replace_all(word, "'", "'\\''") + '\'';
  return "$'" + printable(replace_all(replace_all(word, "\\", "\\\\"), "'", "\\'")) + '\'';
}

}  // namespace ckpt
