#include "layout/numeric_order.h"

#include "support/strings.h"

namespace ckpt {

NumericOrder::Rank NumericOrder::rank(std::string_view name) {
  // Deeper parts keep their order, so that a name of a million dots costs no more than its length.
  constexpr std::size_t most_parts = 16;
  Rank rank;
  for (const std::string_view part : split(name, ".")) {
    if (rank.size() == most_parts) break;
    const std::size_t digits = part.find_last_not_of("0123456789") + 1;
    const std::string stem(name.data(), part.data() + digits);
    rank.emplace_back(arrivals_.try_emplace(stem, arrivals_.size()).first->second,
                      parse_integer(part.substr(digits)).value_or(-1));
  }
  return rank;
}

}  // namespace ckpt
