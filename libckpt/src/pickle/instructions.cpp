#include "pickle/instructions.h"

#include <fmt/format.h>

#include <charconv>

#include "ckpt/error.h"
#include "support/bytes.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Takes `length` digits off the front.
std::uint32_t take_digits(std::string_view& text, std::size_t length, int base) {
  std::uint32_t number = 0;
  const std::string_view digits = text.substr(0, length);
  const char* const last = digits.data() + digits.size();
  if (digits.size() != length || std::from_chars(digits.data(), last, number, base).ptr != last) {
    throw Error("a string has a malformed escape");
  }
  text.remove_prefix(length);
  return number;
}

/// Protocol 0 writes a Python 2 string as its repr.
std::string unquote(std::string_view text) {
  if (text.size() < 2 || text.front() != text.back() || (text[0] != '\'' && text[0] != '"')) {
    throw Error("a string lacks its quotes");
  }
  text = text.substr(1, text.size() - 2);
  constexpr std::string_view escapes = "abfnrtv\\'\"";
  constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
  std::string out;
  while (!text.empty()) {
    const char letter = text[0];
    text.remove_prefix(1);
    const std::size_t octal_digits =
        std::min({text.find_first_not_of("01234567"), text.size(), std::size_t{3}});
    if (letter != '\\' || text.empty()) {
      out += letter;
    } else if (text[0] == 'x') {
      text.remove_prefix(1);
      out += static_cast<char>(take_digits(text, 2, 16));
    } else if (octal_digits > 0) {
      out += static_cast<char>(take_digits(text, octal_digits, 8));
    } else if (const std::size_t known = escapes.find(text[0]); known != escapes.npos) {
      out += meanings[known];
      text.remove_prefix(1);
    } else {
      out += '\\';
    }
  }
  return out;
}

/// Protocol 0 writes text in Latin-1, with \u and \U escapes for the rest.
std::string decode_raw_unicode(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t digits = text.starts_with("\\u") ? 4 : text.starts_with("\\U") ? 8 : 0;
    char32_t code_point = static_cast<unsigned char>(text[0]);
    text.remove_prefix(digits > 0 ? 2 : 1);
    if (digits > 0) code_point = take_digits(text, digits, 16);
    if (code_point > 0x10FFFF) throw Error("a string has a malformed escape");
    append_utf8(out, code_point);
  }
  return out;
}

template <typename Number>
Number required(std::optional<Number> number) {
  if (!number) throw Error("a number is malformed");
  return *number;
}

}  // namespace

Instruction read_instruction(Cursor& cursor, std::uint64_t longest_read) {
  const auto op = static_cast<Op>(cursor.read<std::uint8_t>());
  const auto counted = [&](Op kind, std::uint64_t length) -> Instruction {
    if (length <= longest_read || kind == Op::long1) return {.op = kind, .text = cursor.read_string(length)};
    cursor.skip(length);
    return {kind, static_cast<std::int64_t>(length)};
  };
  const auto u8 = [&] { return cursor.read<std::uint8_t>(); };
  const auto u32 = [&] { return cursor.read<std::uint32_t>(); };
  const auto u64 = [&] { return cursor.read<std::uint64_t>(); };

  using enum Op;
  switch (op) {
    // The commonest of those that have no operand.
    case mark:
    case tuple:
    case empty_tuple:
    case tuple2:
    case newfalse:
    case reduce:
    case binpersid: return {op};
    case proto: return {op, u8()};
    case frame: cursor.skip(8); return {op};
    case binint: return {binint, cursor.read<std::int32_t>()};
    case binint1: return {binint, u8()};
    case binint2: return {binint, cursor.read<std::uint16_t>()};
    case int_text:
    case long_text:
    case persid: return {.op = op, .text = cursor.read_line()};
    case long1: return counted(long1, u8());
    case long4: return counted(long1, u32());
    case binfloat: return {.op = binfloat, .real = std::bit_cast<double>(byte_swap(u64()))};
    case float_text: return {.op = binfloat, .real = required(parse_number(cursor.read_line()))};
    case string: return {.op = binstring, .text = unquote(cursor.read_line())};
    case short_binstring: return counted(binstring, u8());
    case binstring: return counted(binstring, u32());
    case unicode: return {.op = binunicode, .text = decode_raw_unicode(cursor.read_line())};
    case short_binunicode: return counted(binunicode, u8());
    case binunicode: return counted(binunicode, u32());
    case binunicode8: return counted(binunicode, u64());
    case short_binbytes: return counted(binbytes, u8());
    case binbytes: return counted(binbytes, u32());
    case binbytes8: return counted(binbytes, u64());
    case bytearray8: return counted(bytearray8, u64());
    case get: return {binget, required(parse_integer(cursor.read_line()))};
    case binget: return {binget, u8()};
    case long_binget: return {binget, u32()};
    case put: return {binput, required(parse_integer(cursor.read_line()))};
    case binput: return {binput, u8()};
    case long_binput: return {binput, u32()};
    case global:
    case inst: return {.op = op, .text = cursor.read_line().append("\n").append(cursor.read_line())};
    case ext1:
    case ext2:
    case ext4:
      throw Error("it names a class by a copyreg extension code, which only its writer's program knows");
    case next_buffer: throw Error("it refers to an out-of-band buffer, which is not in the file");
    default: break;
  }
  constexpr std::string_view without_operand = "(.012NQRabd}el]ost)u";
  if ((op < proto || op > readonly_buffer) &&
      without_operand.find(static_cast<char>(op)) == std::string_view::npos) {
    throw Error(fmt::format("0x{:02x} is no pickle opcode", static_cast<int>(op)));
  }
  return {op};
}

}  // namespace ckpt
