#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "options/options.h"

namespace ckpt::train {

/// The numbers that an option allows, ends included.
struct Range {
  double low = std::numeric_limits<double>::lowest();
  double high = std::numeric_limits<double>::max();
};
constexpr Range at_least(double low) { return {.low = low}; }
constexpr Range fraction{0, 1};
/// Small enough that products of two never overflow.
constexpr Range dimension{1, 1 << 30};

/// Declares options and returns their values, so that one line gives a flag, its help and its stored form:
///
///     struct AdamOptions {
///       OptionGroup in;
///       double epsilon = in.real("adam-eps", 1e-8, "added to the denominator");
///     };
///
/// `names` is a flag's name, followed by any others after `|`.
class OptionGroup {
 public:
  using Text = std::string_view;

  /// `group` is the part of fairseq's `cfg` that stores these options; empty for none.
  OptionGroup(Options& options, std::string group, std::string heading)
      : options_(&options), group_(std::move(group)), heading_(std::move(heading)) {}

  Options& options() const { return *options_; }
  OptionGroup under(std::string heading) const;
  OptionGroup inheriting(Inheritance inheritance) const;
  OptionGroup stored_in(std::string group) const;

  bool flag(Text names, Text help) const;
  /// Takes True or False.
  bool boolean(Text names, bool fallback, Text help) const;
  std::int64_t integer(Text names, std::int64_t fallback, Text help, Range range = {}) const;
  std::optional<std::int64_t> integer(Text names, Text help, Range range = {}) const;
  double real(Text names, double fallback, Text help, Range range = {}) const;
  std::optional<double> real(Text names, Text help, Range range = {}) const;
  std::string text(Text names, Text fallback, Text help) const;
  std::optional<std::string> text(Text names, Text help) const;
  /// A flag whose value may be left out, and is then `implied`.
  std::optional<std::string> text_or(Text names, Text implied, Text help) const;
  /// One of `choices`. With an empty `fallback`, it is empty if not chosen.
  std::string choice(Text names, Text fallback, const std::vector<std::string>& choices, Text help) const;
  /// Lists are written with commas, and are never empty unless `fallback` is.
  std::vector<double> reals(Text names, Text fallback, Text help, Range range = {}) const;
  std::vector<std::int64_t> integers(Text names, Text fallback, Text help, Range range = {}) const;
  std::vector<std::string> texts(Text names, Text help) const;
  /// The same, for a flag that may also be repeated.
  std::vector<std::string> globs(Text names, Text help) const;
  /// A dict in Python's or JSON's notation.
  Dict dict(Text names, Text help) const;

  /// Features of fairseq that are missing here. Any value but `only` is refused; False makes them switches.
  void unsupported(std::initializer_list<Text> options, const Value& only, Text advice = {}) const;
  void without_effect(std::initializer_list<Text> options, Arity arity) const;

  /// Stores `value` under `key`, in place of what the option of that name was given.
  void record(const std::string& key, Value value) const { options_->record(group_, key, std::move(value)); }

 private:
  Value declare(Text names, Arity arity, Value fallback, Text help, const Options::Parser& parse,
                Support support = Support::full) const;

  Options* options_;
  std::string group_;
  std::string heading_;
  Inheritance inheritance_ = Inheritance::by_group;
};

/// The strings of a stored list, or of a text with commas. Empty for None.
std::vector<std::string> texts_in(const Value& list);
Value make_text_list(std::span<const std::string> texts);

}  // namespace ckpt::train
