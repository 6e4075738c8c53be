#include "distributed/shares.h"

#include <ATen/ops/empty.h>

namespace ckpt::train {

FlatRange share_of(std::int64_t size, std::int64_t rank, std::int64_t ranks) {
  constexpr std::int64_t alignment = 64;
  const auto start_of = [&](std::int64_t index) {
    return index == ranks ? size : size / alignment * index / ranks * alignment;
  };
  return {start_of(rank), start_of(rank + 1)};
}

void exchange_shares(Group& group, const at::Tensor& flat) {
  for (std::int64_t rank = 0; rank < group.size(); ++rank)
    group.start_broadcast(share_of(flat.numel(), rank, group.size()).of(flat), rank);
  group.wait();
}

at::Tensor gather_shares(Group& group, const at::Tensor& own, std::int64_t size) {
  // In pieces, since a GPU need not have room for another share.
  constexpr std::int64_t piece_elements = 1 << 22;
  at::Tensor whole = group.is_first() ? at::empty({size}, own.dtype()) : at::Tensor();
  for (std::int64_t rank = 0; rank < group.size(); ++rank) {
    const FlatRange share = share_of(size, rank, group.size());
    for (std::int64_t first = share.begin; first < share.end; first += piece_elements) {
      const FlatRange part = share.within({first, first + piece_elements});
      const at::Tensor piece =
          rank == group.rank() ? part.from(share.begin).of(own) : own.new_empty({part.size()});
      group.broadcast(piece, rank);
      if (group.is_first()) part.of(whole).copy_(piece);
    }
  }
  return whole;
}

}  // namespace ckpt::train
