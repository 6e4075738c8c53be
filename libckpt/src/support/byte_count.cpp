#include "ckpt/byte_count.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "ckpt/error.h"
#include "support/strings.h"

namespace ckpt {

std::uint64_t parse_bytes(std::string_view flag, const std::string& text) {
  static const std::map<std::string, double> units = {
      {"", 1},      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  const auto unit = units.find(lower_case(replace_all(end, " ", "")));
  const double bytes = unit == units.end() ? 0 : number * unit->second;
  if (!(bytes >= 1 && bytes < 0x1p62))
    throw Error(fmt::format("{} {} is no size; write it as 2GB or 500MiB", flag, text));
  return static_cast<std::uint64_t>(std::llround(bytes));
}

}  // namespace ckpt
