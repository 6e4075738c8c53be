#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace ckpt {

/// Ranks dotted names in the order in which they came, but for siblings that differ only in a number, such as
/// `layers.10` and `layers.2`, which safetensors sorts as text.
class NumericOrder {
 public:
  using Rank = std::vector<std::pair<std::size_t, std::int64_t>>;

  Rank rank(std::string_view name);

 private:
  std::map<std::string, std::size_t> arrivals_;
};

template <typename Item, typename NameOf>
void sort_numerically(std::vector<Item>& items, NameOf name_of_item) {
  NumericOrder order;
  std::vector<std::pair<NumericOrder::Rank, std::size_t>> ranks;
  ranks.reserve(items.size());
  for (const Item& item : items) ranks.emplace_back(order.rank(name_of_item(item)), ranks.size());
  std::ranges::sort(ranks);
  std::vector<Item> sorted;
  sorted.reserve(items.size());
  for (const auto& [rank, index] : ranks) sorted.push_back(std::move(items[index]));
  items = std::move(sorted);
}

}  // namespace ckpt
