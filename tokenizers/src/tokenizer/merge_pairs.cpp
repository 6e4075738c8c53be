#include "tokenizer/merge_pairs.h"

#include <queue>

namespace ckpt {

PieceIds merge_pairs(PieceIds tokens, const PairMerges& merges) {
  struct Candidate {
    std::int32_t rank;
    std::int64_t left;
    auto operator<=>(const Candidate&) const = default;
  };
  struct Neighbours {
    std::int64_t previous;
    std::int64_t next;
  };
  const std::int64_t size = std::ssize(tokens);
  std::vector<Neighbours> links(size);
  const auto merge_at = [&](std::int64_t left) -> const BytePairRules::Merge* {
    if (left < 0 || links[left].next == size) return nullptr;
    const auto found = merges.find(BytePairRules::pair(tokens[left], tokens[links[left].next]));
    return found == merges.end() ? nullptr : &found->second;
  };
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](std::int64_t left) {
    if (const auto* merge = merge_at(left)) candidates.push({merge->rank, left});
  };
  for (std::int64_t index = 0; index < size; ++index) {
    links[index] = {index - 1, index + 1};
    offer(index);
  }
  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const auto* merge = merge_at(left);
    if (!merge || merge->rank != rank) continue;  // an earlier merge took one of its halves
    const std::int64_t right = links[left].next;
    tokens[left] = merge->result;
    tokens[right] = no_token;
    links[left].next = links[right].next;
    if (links[left].next < size) links[links[left].next].previous = left;
    offer(links[left].previous);
    offer(left);
  }
  std::erase(tokens, no_token);
  return tokens;
}

}  // namespace ckpt
