#pragma once

#include <fmt/format.h>

#include <string_view>

namespace ckpt::train {

// These go to the host of the present call.

/// A note or a warning, from any thread.
void print_message(std::string_view line);
/// What belongs on standard output. Throws if it cannot be written.
void print_output(std::string_view text);
/// A line that the next status or message replaces.
void print_status(std::string_view line);

template <typename... Arguments>
void note(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  print_message(fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <typename... Arguments>
void warn(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  print_message("warning: " + fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace ckpt::train
