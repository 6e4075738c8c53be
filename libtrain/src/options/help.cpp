#include <fmt/format.h>
#include <fmt/ranges.h>

#include "options/options.h"

namespace ckpt::train {
namespace {

constexpr std::size_t flag_column = 38;
constexpr std::size_t page_width = 110;

/// Continues a line that is `indent` wide with `text`, breaking it at spaces.
std::string wrapped(std::string_view text, std::size_t indent) {
  std::string result;
  while (indent + text.size() > page_width) {
    const std::size_t space = text.rfind(' ', page_width - indent);
    if (space == std::string_view::npos) break;
    result += fmt::format("{}\n{:{}}", text.substr(0, space), "", indent);
    text.remove_prefix(space + 1);
  }
  return result.append(text) + '\n';
}

std::string describe(const Declaration& option) {
  std::string usage = "  ";
  for (const std::string& name : option.names) usage += (usage.size() > 2 ? ", " : "") + flag_of(name);
  if (option.arity != Arity::none) usage += option.arity == Arity::optional ? " [X]" : " X";
  if (usage.size() >= flag_column) usage += fmt::format("\n{:{}}", "", flag_column);

  std::string help = option.help;
  if (option.arity == Arity::one && !option.value.is_none() && option.value.text() != "")
    help += fmt::format(" (default: {})", option.value.text() ? *option.value.text() : repr(option.value));
  return fmt::format("{:{}}{}", usage, flag_column, wrapped(help, flag_column));
}

std::string list_flags(std::span<const Declaration> options, Support support, std::string_view heading) {
  std::set<std::string> flags;
  for (const Declaration& option : options)
    if (option.support == support) flags.insert(flag_of(option.names.front()));
  return fmt::format("\n{}:\n  {}", heading, wrapped(fmt::to_string(fmt::join(flags, " ")), 2));
}

}  // namespace

std::string describe_flags(std::span<const Declaration> options) {
  std::vector<std::pair<std::string, std::string>> sections;
  for (const Declaration& option : options) {
    if (option.support != Support::full) continue;
    auto section = std::ranges::find(sections, option.heading, &decltype(sections)::value_type::first);
    if (section == sections.end()) section = sections.insert(section, {option.heading, ""});
    section->second += describe(option);
  }
  std::string text;
  for (const auto& [heading, flags] : sections) text += fmt::format("\n{}:\n{}", heading, flags);
  return text + list_flags(options, Support::no_effect, "Accepted, with no effect") +
         list_flags(options, Support::default_only, "Refused, unless they ask for fairseq's default");
}

}  // namespace ckpt::train
