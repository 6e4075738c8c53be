#include "options/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ckpt/error.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

Value parse_from(const std::string& source, const Value& value, const Options::Parser& parse) {
  try {
    return parse(value);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", source, error.what()));
  }
}

}  // namespace

bool same_setting(const Value& left, const Value& right) {
  constexpr std::size_t whole = 1 << 20;
  if (left.number() && right.number()) return left.number() == right.number();
  return repr(left, whole) == repr(right, whole);
}

Options Options::catalogue() {
  Options options;
  options.is_catalogue_ = true;
  return options;
}

const Value* Options::find_stored(const Declaration& option) const {
  for (const std::string& name : option.names)
    if (const Value* value = stored_.values.find(key_of(name))) return value;
  return nullptr;
}

Value Options::declare(Declaration option, Inheritance inheritance, const Parser& parse) {
  const std::string& name = option.names.front();
  if (const Value* value = preset_.find(key_of(name))) option.value = parse(*value);

  const bool inherits =
      inheritance == Inheritance::binding ||
      (inheritance == Inheritance::by_group && stored_.inheriting_groups.contains(option.group));
  const Value* stored = inherits ? find_stored(option) : nullptr;
  const auto parse_stored = [&] {
    if (stored->is_none()) return option.value;
    return parse_from(fmt::format("{}: its setting {}", stored_.file.string(), key_of(name)), *stored, parse);
  };

  std::optional<Value> flagged;
  for (const std::string& spelling : option.names) {
    if (const auto text = command_line_.take(spelling)) {
      flagged = parse_from(flag_of(spelling), *text, parse);
      given_.insert(name);
    }
  }
  if (flagged && stored && inheritance == Inheritance::binding && !same_setting(*flagged, parse_stored())) {
    throw Error(stored_.file,
                fmt::format("it was trained with {} = {}, but {} says {}. Leave the flag out, or change the "
                            "setting on purpose with --model-overrides",
                            key_of(name), repr(*stored), flag_of(name), repr(*flagged)));
  }
  if (flagged || stored) option.value = flagged ? *flagged : parse_stored();
  return declarations_.emplace_back(std::move(option)).value;
}

void Options::record(const std::string& group, const std::string& key, Value value) {
  recorded_.push_back({group, key, std::move(value)});
}

void Options::finish(const Options& catalogue) const {
  for (const std::string& name : command_line_.untaken()) {
    std::vector<std::string> owners;
    for (const Declaration& option : catalogue.declarations_)
      if (std::ranges::count(option.names, name)) owners.push_back(option.heading);
    throw Error(
        fmt::format("{} does not apply here: it goes with {}", flag_of(name), fmt::join(owners, " or ")));
  }
  std::vector<std::string> idle;
  for (const Declaration& option : declarations_)
    if (option.support == Support::no_effect) idle.push_back(option.names.front());
  report_idle(true, "here", idle);
}

void Options::report_idle(bool are_idle, std::string_view when, const std::vector<std::string>& names) const {
  std::vector<std::string> flags;
  for (const std::string& name : names)
    if (are_idle && given(name)) flags.push_back(flag_of(name));
  if (!flags.empty())
    note("{} {} no effect {}", fmt::join(flags, ", "), flags.size() == 1 ? "has" : "have", when);
}

Dict Options::settings(const std::optional<std::string>& group) const {
  const auto wanted = [&](const std::string& name) { return group ? name == *group : !name.empty(); };
  Dict result;
  for (const Declaration& option : declarations_)
    if (wanted(option.group) && option.support != Support::no_effect)
      result.set(key_of(option.names.front()), option.value);
  for (const Recorded& entry : recorded_)
    if (wanted(entry.group)) result.set(entry.key, entry.value);
  return result;
}

std::vector<std::string> Options::departures(const std::string& group) const {
  // These have what one option implies for another.
  const Value present = settings(group);
  std::vector<std::string> changes;
  for (const Declaration& option : declarations_) {
    if (option.group != group || option.support != Support::full) continue;
    const Value* stored = find_stored(option);
    if (stored && !stored->is_none() && !same_setting(*stored, option.value) &&
        !same_setting(*stored, present[key_of(option.names.front())]))
      changes.push_back(
          fmt::format("{} {} (was {})", flag_of(option.names.front()), repr(option.value), repr(*stored)));
  }
  return changes;
}

}  // namespace ckpt::train
