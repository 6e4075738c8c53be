#include <fmt/format.h>

#include "options/options.h"

namespace ckpt::train {
namespace {

HelpEntry entry_for(const Declaration& option) {
  HelpEntry entry{.help = option.help, .choices = option.choices};
  for (const std::string& name : option.names) entry.names.push_back(flag_of(name));
  if (option.arity != Arity::none) entry.argument = option.arity == Arity::optional ? "[X]" : "X";
  if (option.arity == Arity::one && !option.value.is_none() && option.value.text() != "")
    entry.help +=
        fmt::format(" (default: {})", option.value.text() ? *option.value.text() : repr(option.value));
  return entry;
}

std::vector<std::string> flags_with(Support support, std::span<const Declaration> options) {
  std::set<std::string> flags;
  for (const Declaration& option : options)
    if (option.support == support) flags.insert(flag_of(option.names.front()));
  return {flags.begin(), flags.end()};
}

}  // namespace

void describe_flags(std::span<const Declaration> options, HelpPage& page) {
  for (const Declaration& option : options)
    if (option.support == Support::full) page.section(option.heading).entries.push_back(entry_for(option));
  page.section("Accepted, with no effect").other_flags = flags_with(Support::no_effect, options);
  page.section("Refused, unless they ask for fairseq's default").other_flags =
      flags_with(Support::default_only, options);
}

}  // namespace ckpt::train
