#include "layout/numbered_name.h"

#include <algorithm>

#include "support/strings.h"

namespace ckpt {
namespace {

bool ends_with_counter_label(std::string_view text) {
  if (text.ends_with('=') || text.ends_with('_') || text.ends_with('-')) text.remove_suffix(1);
  return is_one_of(lower_case(last_part(text, "-_=#.")),
                   {"epoch", "epochs", "step", "steps", "iter", "iteration", "update", "updates"});
}

}  // namespace

NumberedName parse_numbered_name(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  // The 5 of ".h5" numbers nothing.
  const std::string_view ending = name.ends_with(".h5") ? ".h5" : "";
  name.remove_suffix(ending.size());
  NumberedName parsed;
  for (std::size_t at = name.find_first_of(digits); at != name.npos; at = name.find_first_of(digits)) {
    std::size_t end = std::min(name.find_first_not_of(digits, at), name.size());
    const bool has_fraction = name.substr(end).starts_with('.') && name.find_first_of(digits, end) == end + 1;
    if (has_fraction) end = std::min(name.find_first_not_of(digits, end + 1), name.size());
    parsed.pattern += name.substr(0, at);
    if (parsed.pattern.ends_with("=-")) parsed.pattern.pop_back();
    const bool is_labelled = ends_with_counter_label(parsed.pattern);
    if (!has_fraction && (is_labelled || !parsed.pattern.ends_with('='))) {
      parsed.counters.push_back(parse_integer(name.substr(at, end - at)).value_or(0));
      parsed.is_labelled.push_back(is_labelled);
    }
    parsed.pattern += '#';
    parsed.has_number = true;
    name.remove_prefix(end);
  }
  parsed.pattern.append(name).append(ending);
  return parsed;
}

}  // namespace ckpt
