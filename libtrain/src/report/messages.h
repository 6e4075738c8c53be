#pragma once

#include <fmt/format.h>

#include <string_view>

namespace ckpt::train {

/// Writes a line to standard error, in place of any status line.
void print_message(std::string_view line);
/// Writes to standard output, in place of any status line. Throws if the text cannot be written.
/// Only a terminal gets control characters escaped: in a file, a translation stays as it is.
void print_output(std::string_view text);
/// Shows a line on standard error that the next status or message replaces.
void print_status(std::string_view line);

/// While it is quiet, none of these prints anything. Of the ranks that train together, one speaks.
void set_quiet(bool quiet);

template <typename... Arguments>
void note(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  print_message(fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <typename... Arguments>
void warn(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  print_message("warning: " + fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace ckpt::train
