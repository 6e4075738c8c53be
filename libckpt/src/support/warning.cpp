#include "ckpt/warning.h"

#include <fmt/format.h>

namespace ckpt {
namespace {

/// Where ` [code]` starts, or the end if there is none.
std::size_t end_of_sentence(std::string_view warning) {
  const std::size_t start = warning.rfind(" [");
  const bool has_code =
      start != warning.npos && warning.ends_with(']') &&
      warning.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", start + 2) == warning.size() - 1;
  return has_code ? start : warning.size();
}

}  // namespace

std::string coded(std::string_view code, std::string_view sentence) {
  return fmt::format("{} [{}]", sentence, code);
}

std::string_view warning_code(std::string_view warning) {
  const std::string_view tag = warning.substr(end_of_sentence(warning));
  return tag.empty() ? "other" : tag.substr(2, tag.size() - 3);
}

std::string_view warning_sentence(std::string_view warning) {
  return warning.substr(0, end_of_sentence(warning));
}

}  // namespace ckpt
