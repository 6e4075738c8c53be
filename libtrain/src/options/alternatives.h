#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "options/option_group.h"

namespace ckpt::train {

/// One value of a flag such as --optimizer, and the function that reads its own options.
template <typename Product>
struct Alternative {
  std::string name;
  Product (*configure)(const OptionGroup&);
};

/// Declares the flag `name` and configures the alternative that it picks. In a catalogue, the others declare
/// their options too.
template <typename Product>
Product choose(const OptionGroup& in, const std::string& name, std::string_view fallback,
               std::string_view help, std::initializer_list<Alternative<Product>> alternatives) {
  std::vector<std::string> names;
  for (const auto& alternative : alternatives) names.push_back(alternative.name);
  const std::string chosen = in.choice(name, fallback, names, help);
  in.record("_name", chosen);

  Product product;
  for (const auto& alternative : alternatives) {
    const OptionGroup own = in.under(flag_of(name) + ' ' + alternative.name);
    if (alternative.name == chosen) {
      product = alternative.configure(own);
    } else if (in.options().is_catalogue()) {
      alternative.configure(own);
    }
  }
  return product;
}

}  // namespace ckpt::train
