#include "io/dictionary_file.h"

#include <fmt/format.h>

#include <unordered_map>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/text_file.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr std::string_view blanks = " \t";

DictionaryEntry parse_entry(std::string_view line) {
  std::string_view rest = line.substr(0, line.find_last_not_of(blanks) + 1);
  const bool overwrites = rest.ends_with(overwrite_mark);
  if (overwrites) rest.remove_suffix(overwrite_mark.size());
  const std::size_t space = rest.rfind(' ');
  const std::optional<std::int64_t> count = parse_integer(rest.substr(space + 1));
  if (space == rest.npos || !count) {
    throw Error(
        fmt::format("expected a symbol, a space and a count, not '{}'", printable(line.substr(0, 80))));
  }
  const std::string_view symbol = rest.substr(0, space);
  // Such a symbol matches no word, so every use of the word would silently become <unk>.
  const std::size_t first = symbol.find_first_not_of(blanks);
  if (first != symbol.npos && (first > 0 || symbol.find_last_not_of(blanks) + 1 < symbol.size())) {
    throw Error(
        fmt::format("'{}' has white space around it; leave one space, before the count", printable(symbol)));
  }
  return {std::string(symbol), *count, overwrites};
}

/// `first_line` is 0 for a special symbol.
std::string describe_duplicate(std::string_view symbol, std::int64_t first_line) {
  return fmt::format(
      "'{}' {}. Deleting a line shifts the ids of all later ones, which breaks data and models "
      "made with this file; to keep the ids, end the line with '{}'",
      printable(symbol), first_line == 0 ? "is built in" : fmt::format("is also on line {}", first_line),
      overwrite_mark);
}

}  // namespace

std::vector<DictionaryEntry> read_dictionary_file(const std::filesystem::path& path) {
  std::vector<DictionaryEntry> entries;
  std::unordered_map<std::string, std::int64_t> lines;
  for (const std::string_view symbol : special_symbols) lines.emplace(symbol, 0);
  read_lines(path, [&](std::string_view line, std::int64_t number) {
    try {
      const DictionaryEntry& entry = entries.emplace_back(parse_entry(line));
      const auto [first, is_new] = lines.emplace(entry.symbol, number);
      if (!is_new && !entry.overwrites) throw Error(describe_duplicate(entry.symbol, first->second));
    } catch (const Error& error) {
      throw Error(path, fmt::format("line {}: {}", number, error.what()));
    }
  });
  if (entries.empty()) throw Error(path, "this dictionary is empty");
  return entries;
}

}  // namespace ckpt
